"""Taking one run as far as it will go: check, plan what is missing, drive it, and tidy up."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from stepmine.curation.backlog import TRAINING, Backlog, Scope
from stepmine.jobs import manifest
from stepmine.jobs.adopt import adopt
from stepmine.jobs.orders import check_models, first_order, focused, with_prompts
from stepmine.jobs.preflight import wait_for
from stepmine.jobs.trial import TRIES, without_unusable_endpoints
from stepmine.schemas.errors import StepmineError
from stepmine.schemas.job import Job
from stepmine.schemas.purposes import Purpose
from stepmine.store.attempts import Attempt, read_rows
from stepmine.store.integrity import sound_attempts
from stepmine.store.launches import Beat, Launch
from stepmine.store.sweep import sweep
from stepmine.store.workspace import Workspace

Watch = Callable[[int, Sequence[Beat]], None]
"""Is given the number of problems in the launch, and its heartbeats."""


@dataclass(frozen=True)
class Advance:
    pending: int
    """How many problems there were to do."""
    beats: Sequence[Beat] = ()
    stopped: str | None = None
    """Why it ended early, if it did."""

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise StepmineError(
                f"{self.stopped}\nCommitted trees are kept. Run the same command again to resume. "
                "While no problem is done, its settings may change."
            )


def run_attempts(workspace: Workspace, round: int, run: str) -> list[Attempt]:
    return [attempt for attempt in sound_attempts(workspace, round) if attempt.run == run]


def advance(
    workspace: Workspace,
    job: Job,
    run: str,
    beam_options: Sequence[str],
    watch: Watch,
    *,
    purpose: Purpose = Purpose.DATA,
    scope: Scope = TRAINING,
    isolated: bool = False,
) -> Advance:
    """Search the problems in `scope`. With `isolated`, no model loads in this process."""
    job = focused(job, purpose)
    has_peers = _clear_dead_launches(workspace, job.round, run)
    adopt(workspace, job.round)
    attempts = run_attempts(workspace, job.round, run)
    with closing(Backlog(workspace, job.run, attempts, scope)) as backlog:
        backlog.check()
        order = first_order(workspace, job, run, purpose)
        # The manifest keeps `policy-1` as a name, which holds when the workspace moves.
        job = job if order.job.reward else job.model_copy(update={"reward": None})
        described = manifest.describe(job, run, purpose)
        if not backlog.pending:
            # A finished run asks nothing of the models, whose servers may be long gone.
            if not any(spec.chat_template for spec in (job.policy, job.discriminator) if spec):
                order = with_prompts(order)
            manifest.check(workspace, described | manifest.particulars(order))
            sweep(workspace, job.round)
            return Advance(0)

        revision = check_models(order)
        order = with_prompts(order)
        described |= manifest.particulars(order, revision)
        has_results = any(attempt.totals["trajectories"] for attempt in attempts)
        is_unused = not has_peers and all(attempt.status != "done" for attempt in attempts)

        from stepmine.pipelines.driver import check_runner, drive

        check_runner(job, beam_options)
        launch = Launch.create(workspace, job.round, run, backlog.problems)
        try:
            manifest.claim(workspace, described, is_unused=is_unused)
            order = wait_for(without_unusable_endpoints(order, backlog.questions(TRIES)))
            shards = launch.write_plan(backlog.shards())
            backlog.close()
            beats: list[Beat] = []

            def remember(latest: Sequence[Beat]) -> None:
                beats[:] = latest
                watch(backlog.pending, latest)

            order = replace(
                order, launch_name=launch.name, isolated=isolated, has_results=has_results
            )
            stopped = drive(order, launch, shards, beam_options, remember)
        finally:
            launch.delete()
    if stopped is None:
        sweep(workspace, job.round)
        stopped = _nothing_usable(workspace, run_attempts(workspace, job.round, run))
    return Advance(backlog.pending, beats, stopped)


def _nothing_usable(workspace: Workspace, attempts: Sequence[Attempt]) -> str | None:
    """The error of a run that is too small to have been stopped, and has nothing else to show."""
    if attempts and all(len(each.problems) == each.totals.get("unusable") for each in attempts):
        return str(read_rows(workspace, attempts[0], "outcomes")["error"][0].as_py())
    return None


def _clear_dead_launches(workspace: Workspace, round: int, run: str) -> bool:
    """Delete what killed drivers left, which ends their workers. True if the run has others."""
    has_peers = False
    for launch in Launch.all(workspace):
        if launch.is_dead():
            launch.delete()
        else:
            has_peers |= launch.run == (round, run)
    return has_peers
