"""Test-time search: answer problems without their golds, and only then grade the answers."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.curation.backlog import Scope
from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.curation.recipe import load_recipe
from stepmine.curation.selection import select
from stepmine.jobs.import_problems import import_problems
from stepmine.jobs.job_file import JobSource, Overrides, load_job
from stepmine.runs.kinds.evaluate import Evaluate
from stepmine.runs.kinds.rescore import Rescore
from stepmine.runs.launch import OnProgress, Progress, launch
from stepmine.runs.naming import named_run
from stepmine.runs.plan import RunPlan
from stepmine.runs.projection import Interval
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)

_COLUMNS = "selector, n, problems, accuracy, low, high, seed_sd, generated_tokens"
_RETRIEVALS = "SELECT count(*) FROM retrievals WHERE run = $run AND retrieved"
_FIGURES = f"""
SELECT NULL AS problem_set, {_COLUMNS} FROM accuracy WHERE run = $run
UNION ALL SELECT problem_set, {_COLUMNS} FROM accuracy_by_set WHERE run = $run
ORDER BY problem_set NULLS FIRST, selector, n
"""


@dataclass(frozen=True)
class Figure:
    """A row of the view `accuracy`, or with a `problem_set` of `accuracy_by_set`."""

    problem_set: str | None
    selector: str
    n: int
    problems: int
    accuracy: Interval
    seed_sd: float | None
    generated_tokens: float
    """For one problem and seed."""


@dataclass(frozen=True)
class Evaluation:
    round: int
    run: str
    done: int
    failed: int
    """Problems on which a tool broke. The figures leave them out."""
    result: Figure | None
    """The method's own figure at its whole budget, if any problem is done."""
    figures: tuple[Figure, ...]
    retrievals: int
    seconds: float
    this_call: Progress
    steps: int = 0
    """Sampled, as in a round's summary."""
    dropped_steps: int = 0
    drop_cause: str | None = None


def evaluate(
    job: JobSource,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    problems: Location | None = None,
    overrides: Overrides = (),
    beam_options: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> Evaluation:
    """Answer the evaluation problems by the job's `evaluate.method`, and measure the accuracy.

    `problems` is imported first, as evaluation problems. The same settings resume the same run;
    others start a new one. It stops and raises as `generate` does.
    """
    spec = load_job(job, overrides)
    if problems:
        import_problems(problems, workspace=workspace, role=spec.evaluate.role, task=spec.task.name)
    store = Workspace.open(workspace)
    return run_evaluation(store, spec, beam_options, on_progress)


def run_evaluation(
    store: Workspace,
    spec: Job,
    beam_options: Sequence[str],
    on_progress: OnProgress | None,
    *,
    isolated: bool = False,
) -> Evaluation:
    started = time.monotonic()
    plan = _plan(store, spec)
    result = launch(store, plan, beam_options, on_progress, isolated=isolated)
    run, counts = plan.kind.run, result.totals
    with open_catalog(store, spec.round) as connection, query_errors():
        rows = connection.execute(_FIGURES, {"run": run}).fetchall()
        ((retrievals,),) = connection.execute(_RETRIEVALS, {"run": run}).fetchall()
    figures = [Figure(a, b, c, d, Interval(*rest[:3]), *rest[3:]) for a, b, c, d, *rest in rows]
    own = plan.selection
    wanted = own and (None, own.selector, own.n)
    return Evaluation(
        round=spec.round,
        run=run,
        done=counts.done,
        failed=counts.failed,
        result=next((f for f in figures if (f.problem_set, f.selector, f.n) == wanted), None),
        figures=tuple(figures),
        retrievals=retrievals,
        seconds=time.monotonic() - started,
        this_call=result.this_call,
        steps=counts.steps,
        dropped_steps=counts.dropped_steps,
        drop_cause=counts.drop_cause,
    )


def _plan(store: Workspace, job: Job) -> RunPlan:
    spec = job.evaluate
    run = _run_name(spec.name) if spec.name else None
    if spec.samples_from:
        return Rescore.plan(store, job, run, _run_name(spec.samples_from))
    scope = Scope(named=_chosen_by(store, spec.recipe)) if spec.recipe else Scope(spec.role)
    plan = Evaluate.plan(store, job, run, scope)
    if spec.recipe and plan.selection and plan.selection.selector == "generator":
        log.warning("With no discriminator.model, `audited_golds` will not read this run.")
    return plan


def _run_name(name: str) -> str:
    return named_run(Evaluate.kind, name)


def _chosen_by(store: Workspace, name: str) -> list[str]:
    recipe = load_recipe(name)
    with open_catalog(store) as connection, query_errors(f"The recipe {recipe.name}"):
        query, _ = select(connection, recipe)
        rows = connection.sql(f"SELECT DISTINCT problem_id::VARCHAR FROM ({query})").fetchall()
    if not rows:
        raise UsageError(
            f"The recipe {recipe.name} keeps no problem, so there is nothing to evaluate. "
            f"`stepmine export {recipe.name} --dry-run` shows why."
        )
    return [problem_id for (problem_id,) in rows]
