"""Taking one run as far as it will go: check, plan what is missing, drive it, and tidy up."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from stepmine.curation.backlog import Backlog
from stepmine.jobs import manifest
from stepmine.jobs.preflight import policy_template, wait_for
from stepmine.models import check_policy
from stepmine.pipelines.order import WorkOrder
from stepmine.schemas.job import Job
from stepmine.store.attempts import Attempt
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


def run_attempts(workspace: Workspace, round: int, run: str) -> list[Attempt]:
    return [attempt for attempt in sound_attempts(workspace, round) if attempt.run == run]


def advance(
    workspace: Workspace, job: Job, run: str, beam_options: Sequence[str], watch: Watch
) -> Advance:
    has_peers = _clear_dead_launches(workspace, job.round, run)
    attempts = run_attempts(workspace, job.round, run)
    with closing(Backlog(workspace, job.run, attempts)) as backlog:
        backlog.check()
        # A finished run needs no policy, so it can be checked with the server long gone.
        revision = wait_for(check_policy(job.policy)).revision if backlog.pending else None
        template = policy_template(job.policy)
        is_unused = not has_peers and all(attempt.status != "done" for attempt in attempts)
        described = manifest.describe(job, run, template, revision)
        if not backlog.pending:
            manifest.claim(workspace, described, is_unused=False)
            sweep(workspace, job.round)
            return Advance(0)

        from stepmine.pipelines.driver import check_runner, drive

        check_runner(job, beam_options)
        launch = Launch.create(workspace, job.round, run, backlog.problems)
        try:
            manifest.claim(workspace, described, is_unused=is_unused)
            shards = launch.write_plan(backlog.shards())
            backlog.close()
            beats: list[Beat] = []

            def remember(latest: Sequence[Beat]) -> None:
                beats[:] = latest
                watch(backlog.pending, latest)

            order = WorkOrder(workspace.uri(), launch.name, run, job, template)
            stopped = drive(order, launch, shards, beam_options, remember)
        finally:
            launch.delete()
    if stopped is None:
        sweep(workspace, job.round)
    return Advance(backlog.pending, beats, stopped)


def _clear_dead_launches(workspace: Workspace, round: int, run: str) -> bool:
    """Delete what killed drivers left, which ends their workers. True if the run has others."""
    has_peers = False
    for launch in Launch.all(workspace):
        if launch.is_dead():
            launch.delete()
        else:
            has_peers |= launch.run == (round, run)
    return has_peers
