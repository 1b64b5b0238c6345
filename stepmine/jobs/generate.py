"""The main job: search every problem of a round, and store the trees."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from stepmine.jobs.import_problems import import_problems
from stepmine.jobs.job_file import JobSource, Overrides, load_job
from stepmine.runs.kinds.consensus import Consensus
from stepmine.runs.kinds.generate import Generate
from stepmine.runs.launch import OnProgress, Progress, launch
from stepmine.runs.naming import check_run_name, named_run
from stepmine.schemas.job import Job
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.search.strategies import MUTUAL
from stepmine.store.tally import Tally
from stepmine.store.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Summary(Tally):
    """A run's totals, over every call of `generate` that worked on it."""

    round: int
    run: str = ""
    kind: str = "generate"
    """Or `consensus`, where "solved" means that an answer was chosen."""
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
    on_progress: OnProgress | None = None,
    name: str | None = None,
) -> Summary:
    """Search each training problem that has no `done` outcome in the job's round.

    With `search.strategy: mutual` those are the problems with no gold, and else those with one.
    `problems`, or else the job's own `problems`, is imported first. A problem that fails is counted
    in the summary. If the run as a whole cannot go on, finished trees are committed and
    StepmineError is raised; on Ctrl-C likewise, with KeyboardInterrupt.

    With a `name`, the trees go to the run `round-N-NAME`, beside the round's own. Recipes read
    such a run only when they are asked for it.
    """
    started = time.monotonic()
    if name is not None:
        check_run_name(name)
    spec, store = prepare(job, workspace, problems, overrides)
    kind = round_kind(spec)
    plan = kind.plan(store, spec, name and named_run(kind.own_run(spec.round), name))
    result = launch(store, plan, beam_options, on_progress)
    return Summary(
        round=spec.round,
        run=plan.kind.run,
        kind=plan.kind.kind,
        this_call=result.this_call,
        **asdict(result.totals),
        seconds=time.monotonic() - started,
    )


def round_kind(job: Job) -> type[Generate | Consensus]:
    """Mutual reasoning takes the problems with no gold, and the other strategies the rest."""
    return Consensus if job.search.strategy == MUTUAL else Generate


def prepare(
    job: JobSource, workspace: Location, problems: Location | None, overrides: Overrides
) -> tuple[Job, Workspace]:
    """Validate the job, then import its problems, if it names any."""
    spec = load_job(job, overrides)
    if source := problems or spec.problems:
        import_problems(source, workspace=workspace, task=spec.task.name)
    return spec, Workspace.open(workspace)
