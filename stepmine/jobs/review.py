"""`review`: a second opinion on a run's steps, from a model or from a file."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast, overload

from stepmine.curation.catalog import open_catalog
from stepmine.curation.views import named_errors
from stepmine.jobs.job_file import JobSource, Overrides, load_review_job
from stepmine.jobs.notes import prepare_notes
from stepmine.problems.sources import find_sources
from stepmine.reviewing.file_review import FILE
from stepmine.runs.kinds.review import Review
from stepmine.runs.launch import OnProgress, Progress, launch
from stepmine.runs.plan import RunPlan
from stepmine.runs.review_import import FileSummary, import_opinions
from stepmine.schemas.errors import StepmineError, UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.review_tables import RIGHT
from stepmine.store.workspace import Workspace

_VERDICTS = f"""
SELECT verdict, count(*) FROM (
    SELECT CASE WHEN min(score) >= {RIGHT} THEN 'sound' WHEN min(score) < {RIGHT} THEN 'faulty'
        ELSE last(failure) END AS verdict
    FROM internal.current_opinions WHERE run = $run GROUP BY problem_id, tree, asked_id
) GROUP BY ALL ORDER BY count(*) DESC, verdict
"""
_ERROR = "SELECT mode(error) FROM outcomes WHERE run = $run"


@dataclass(frozen=True)
class ReviewSummary:
    """A run of `review`, over every call that worked on it. It counts the solutions shown."""

    run: str
    source_run: str
    reviewer: str
    sound: int
    faulty: int
    no_verdict: Mapping[str, int]
    """By cause, the commonest first."""
    waiting: int
    """Solutions that a recipe keeps in place of faulty ones, for which no pass was left."""
    done: int
    failed: int
    """Problems, which the next call tries again."""
    prompt_tokens: int
    generated_tokens: int
    passes: Sequence[Progress]
    """Those of this call."""
    seconds: float


@overload
def review(
    job: JobSource,
    *,
    run: str,
    workspace: Location = ...,
    overrides: Overrides = ...,
    name: str | None = ...,
    beam_options: Sequence[str] = ...,
    on_progress: OnProgress | None = ...,
) -> ReviewSummary: ...
@overload
def review(
    *, file: Location, workspace: Location = ..., run: str | None = ..., name: str | None = ...
) -> FileSummary: ...
def review(
    job: JobSource | None = None,
    *,
    run: str | None = None,
    file: Location | None = None,
    workspace: Location = DEFAULT_WORKSPACE,
    overrides: Overrides = (),
    name: str | None = None,
    beam_options: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> ReviewSummary | FileSummary:
    """Have the job's `reviewer` judge the steps of `run`; or import the opinions in `file`.

    A model is asked only about what it has not seen, and `name` names its run. With a file, `run`
    and `name` are for rows that name no run or reviewer. Rows that cannot be read are listed in
    the result, and the others are taken.
    """
    if job is not None and run is not None and file is None:
        return _by_model(job, run, workspace, overrides, name, beam_options, on_progress)
    if file is None or job is not None or overrides or beam_options:
        raise UsageError("Give either a job and --run RUN, or --file FILE with no job or --set.")
    store, files = Workspace.open(workspace), find_sources([file])
    if len(files) > 1:
        raise UsageError(f"{file} holds {len(files)} files. Import one at a time.")
    return import_opinions(store, files[0], run, name or FILE)


def plan_review(
    job: JobSource, run: str, workspace: Location, overrides: Overrides, name: str | None = None
) -> tuple[Workspace, RunPlan]:
    spec, store, source = prepare_notes(load_review_job(job, overrides), run, workspace, ())
    return store, Review.plan(store, spec, source, name)


def _by_model(
    job: JobSource,
    run: str,
    workspace: Location,
    overrides: Overrides,
    name: str | None,
    beam_options: Sequence[str],
    on_progress: OnProgress | None,
) -> ReviewSummary:
    """What a review vetoes makes room in a recipe for other rows, which the next pass takes."""
    started, passes = time.monotonic(), list[Progress]()
    store, plan = plan_review(job, run, workspace, overrides, name)
    spec, own = plan.job.review, {"run": plan.kind.run}
    while True:
        result = launch(store, plan, beam_options, on_progress)
        passes.append(result.this_call)
        kind, waiting = cast(Review, plan.kind), 0
        if not result.this_call.problems or not (
            spec.solutions == "kept" or result.this_call.failed
        ):
            break
        _, plan = plan_review(plan.job, run, workspace, {"review.retry": False}, name)
        kind = cast(Review, plan.kind)
        if result.this_call.failed and not kind.trial.has_passed:
            with open_catalog(store, plan.job.round) as connection:
                raise StepmineError(connection.sql(_ERROR, params=own).fetchall()[0][0])
        waiting = sum(len(kind.wanted.ends(key)) for key in plan.scope.again)
        if not (waiting or result.this_call.failed) or len(passes) == spec.passes:
            break
    with open_catalog(store, plan.job.round) as connection, named_errors():
        verdicts = dict(connection.sql(_VERDICTS, params=own).fetchall())
    return ReviewSummary(
        run=kind.run,
        source_run=run,
        reviewer=kind.reviewer.model,
        sound=verdicts.pop("sound", 0),
        faulty=verdicts.pop("faulty", 0),
        no_verdict=verdicts,
        waiting=waiting,
        done=result.totals.done,
        failed=result.totals.failed,
        prompt_tokens=result.totals.prompt_tokens,
        generated_tokens=result.totals.generated_tokens,
        passes=passes,
        seconds=time.monotonic() - started,
    )
