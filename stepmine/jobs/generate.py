"""The main job: search every problem of a round, and store the trees."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from stepmine.curation.backlog import Scope
from stepmine.jobs.import_problems import import_problems
from stepmine.jobs.job_file import JobSource, Overrides, load_job
from stepmine.jobs.runs import Watch, advance, run_attempts
from stepmine.schemas.job import Job
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.purposes import Purpose
from stepmine.store.launches import Beat, total
from stepmine.store.manifests import consensus_run, round_run
from stepmine.store.tally import Tally, tally
from stepmine.store.workspace import Workspace

_MOST_HOPELESS = 0.25


@dataclass(frozen=True)
class Progress:
    """What one call of `generate` has done so far."""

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

    def unfinished(self, done: int) -> int:
        """How many failed that a retry may mend, in a run with `done` problems done in all.

        Hopeless ones do not count while they are few, so that they cannot hold up a round for ever.
        """
        is_few = self.hopeless <= _MOST_HOPELESS * (done + self.hopeless)
        return self.failed - self.hopeless * is_few


@dataclass(frozen=True, kw_only=True)
class Summary(Tally):
    """A round's totals, over every call of `generate` that worked on it."""

    round: int
    run: str = ""
    """`round-N`; or `consensus-N`, where "solved" means that an answer was chosen."""
    seconds: float
    """How long this call took."""
    this_call: Progress


def generate(
    job: JobSource,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    problems: Location | None = None,
    overrides: Overrides = (),
    beam_options: Sequence[str] = (),
    on_progress: Callable[[Progress], None] | None = None,
) -> Summary:
    """Search each training problem that has no `done` outcome in the job's round.

    With `search.strategy: mutual` those are the problems with no gold, and else those with one.
    `problems`, or else the job's own `problems`, is imported first. A problem that fails is counted
    in the summary. If the run as a whole cannot go on, finished trees are committed and
    StepmineError is raised; on Ctrl-C likewise, with KeyboardInterrupt.
    """
    started = time.monotonic()
    spec, store = prepare(job, workspace, problems, overrides)
    purpose, scope = round_aim(spec)
    run = (consensus_run if purpose is Purpose.CONSENSUS else round_run)(spec.round)
    result = advance(
        store, spec, run, beam_options, reporting(on_progress), purpose=purpose, scope=scope
    )
    result.raise_if_stopped()
    return Summary(
        round=spec.round,
        run=run,
        this_call=progress_of(result.pending, result.beats),
        **asdict(tally(store, run_attempts(store, spec.round, run))),
        seconds=time.monotonic() - started,
    )


def round_aim(job: Job) -> tuple[Purpose, Scope]:
    """Mutual reasoning takes the problems with no gold, and the other strategies the rest."""
    if job.search.strategy == "mutual":
        return Purpose.CONSENSUS, Scope(answered=False)
    return Purpose.DATA, Scope()


def prepare(
    job: JobSource, workspace: Location, problems: Location | None, overrides: Overrides
) -> tuple[Job, Workspace]:
    """Validate the job, then import its problems, if it names any."""
    spec = load_job(job, overrides)
    if source := problems or spec.problems:
        import_problems(source, workspace=workspace)
    return spec, Workspace.open(workspace)


def reporting(on_progress: Callable[[Progress], None] | None) -> Watch:
    def watch(pending: int, beats: Sequence[Beat]) -> None:
        if on_progress:
            on_progress(progress_of(pending, beats))

    return watch


def progress_of(problems: int, beats: Sequence[Beat]) -> Progress:
    names = (
        "done",
        "failed",
        "solved",
        "prompt_tokens",
        "cached_tokens",
        "generated_tokens",
        "hopeless",
    )
    return Progress(problems, **{name: int(total(beats, name)) for name in names})
