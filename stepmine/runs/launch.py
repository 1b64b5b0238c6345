"""Taking one run as far as it will go: check it, list what is missing, drive that, and tidy up."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace

from stepmine.concurrency import wait_for
from stepmine.curation.backlog import Backlog
from stepmine.pipelines.server_watch import watching
from stepmine.pipelines.work_order import WorkOrder
from stepmine.runs import manifest
from stepmine.runs.adopt import adopt
from stepmine.runs.models import sharing_a_gpu
from stepmine.runs.plan import RunPlan
from stepmine.runs.preflight import TRIES, preflight
from stepmine.runs.tidy import compacting, tidy
from stepmine.schemas.errors import StepmineError
from stepmine.store.attempts import Attempt, read_parts
from stepmine.store.index import Entry
from stepmine.store.integrity import sound_attempts
from stepmine.store.launches import Heartbeat, Launch, total
from stepmine.store.run_states import live_runs, note_size
from stepmine.store.tally import Tally, tally
from stepmine.store.workspace import Workspace, unique_name

_MOST_HOPELESS = 0.25


@dataclass(frozen=True)
class Progress:
    """What one call has done so far."""

    problems: int
    """How many it set out to do."""
    done: int
    failed: int
    solved: int
    prompt_tokens: int
    cached_tokens: int
    generated_tokens: int
    hopeless: int = 0
    """Those of the failed problems that had failed before, and again got nothing usable."""

    @classmethod
    def of(cls, problems: int, beats: Sequence[Heartbeat]) -> "Progress":
        return cls(problems, *(int(total(beats, each.name)) for each in fields(cls)[1:]))

    def unfinished(self, done: int) -> int:
        """How many failed that a retry may mend, in a run with `done` problems done in all.

        Hopeless ones do not count while they are few, so that they cannot hold up a round for ever.
        """
        is_few = self.hopeless <= _MOST_HOPELESS * (done + self.hopeless)
        return self.failed - self.hopeless * is_few


OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class Launched:
    this_call: Progress
    totals: Tally
    """Over every call that worked on the run."""
    attempts: Sequence[Attempt]


def launch(
    workspace: Workspace,
    plan: RunPlan,
    beam_options: Sequence[str] = (),
    on_progress: OnProgress | None = None,
    *,
    on_heartbeats: Callable[[Sequence[Heartbeat]], None] = lambda _: None,
    isolated: bool = False,
) -> Launched:
    """Do the plan's problems that have no `done` outcome. Raises StepmineError if it must stop.

    With `isolated`, no model loads in this process.
    """
    round, run = plan.job.round, plan.kind.run
    for each in Launch.all(workspace):
        if each.is_dead():
            each.delete()  # This ends the workers of a killed driver.
    adopt(workspace, round)
    attempts = run_attempts(workspace, round, run)
    with closing(Backlog(workspace, plan.job.run, attempts, plan.scope)) as backlog:
        backlog.check()
        progress = Progress.of(backlog.pending, ())

        def watch(beats: Sequence[Heartbeat]) -> None:
            nonlocal progress
            progress = Progress.of(backlog.pending, beats)
            on_heartbeats(beats)
            if on_progress:
                on_progress(progress)

        if backlog.pending:
            _drive(workspace, plan, backlog, attempts, beam_options, watch, isolated)
        else:
            _check_finished(workspace, plan)
            note_size(workspace, round, run, backlog.size)
    tidy(workspace, round, run)
    attempts = run_attempts(workspace, round, run)
    totals = tally(workspace, Entry.counting(attempts))
    if not totals.done and 0 < totals.unusable == totals.failed:  # Too small to have been stopped.
        raise _stopped(next(read_parts(workspace, attempts[0]))["outcomes"]["error"][0].as_py())
    return Launched(progress, totals, attempts)


def run_attempts(workspace: Workspace, round: int, run: str) -> list[Attempt]:
    return [attempt for attempt in sound_attempts(workspace, round) if attempt.run == run]


def _check_finished(workspace: Workspace, plan: RunPlan) -> None:
    """A finished run asks nothing of its models, whose servers may be long gone."""
    described = manifest.describe(plan)
    if any(each.spec.chat_template for each in plan.toolset.generators.values()):
        del described["prompt"]
    manifest.check(workspace, described)


def _drive(
    workspace: Workspace,
    plan: RunPlan,
    backlog: Backlog,
    attempts: Sequence[Attempt],
    beam_options: Sequence[str],
    watch: Callable[[Sequence[Heartbeat]], None],
    isolated: bool,
) -> None:
    from stepmine.pipelines.driver import check_runner, drive  # Beam takes seconds to import.

    job, run = plan.job, plan.kind.run
    check_runner(job.run, beam_options)
    toolset, revision = wait_for(preflight(plan.toolset, backlog.questions(TRIES)))
    described = manifest.describe(replace(plan, toolset=toolset), revision)
    is_used = (job.round, run) in live_runs(workspace) or any(a.status == "done" for a in attempts)
    started = Launch.create(workspace, job.round, run, backlog.size)
    try:
        manifest.claim(workspace, described, is_unused=not is_used)
        note_size(workspace, job.round, run, backlog.size)
        shards = started.write_plan(backlog.shards())
        backlog.close()
        order = WorkOrder(
            workspace.uri(),
            started.name,
            job.round,
            job.run,
            plan.kind,
            sharing_a_gpu(toolset),
            isolated=isolated,
            has_results=any(_reached_answers(attempt) for attempt in attempts),
            regrade=later_than(attempts) if plan.scope.again else "",
        )
        with (
            compacting(started, job.round, run, max(job.run.commit_seconds, started.beat_seconds)),
            watching(next(iter(toolset.models), None)) as gauges,
        ):
            reason = drive(order, started, shards, beam_options, watch, gauges)
        if reason:
            raise _stopped(reason)
    finally:
        started.delete()


def _reached_answers(attempt: Attempt) -> bool:
    """Notes hold no trajectories. There, a problem is done only if the model was of use."""
    if attempt.holds_notes:
        return attempt.totals["generated_tokens"] > 0
    return attempt.totals["trajectories"] > 0


def later_than(attempts: Sequence[Attempt]) -> str:
    """A stamp that sorts after all of theirs, even if their machines' clocks were ahead."""
    return max(unique_name(), *(f"{attempt.regrade}+" for attempt in attempts), "")


def _stopped(reason: str) -> StepmineError:
    return StepmineError(
        f"{reason}\nCommitted trees are kept. Run the same command again to resume. "
        "While no problem is done, its settings may change."
    )
