"""Finding each wrong solution's first error, by completions of its prefixes."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from stepmine.curation.catalog import open_catalog
from stepmine.curation.views import named_errors
from stepmine.jobs.job_file import JobSource, Overrides, load_job
from stepmine.jobs.notes import prepare_notes
from stepmine.runs.kinds.label import Label
from stepmine.runs.launch import OnProgress, Progress, launch
from stepmine.runs.plan import RunPlan
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.workspace import Workspace

_REASONS = """
SELECT reason, count(*), sum(completions) FROM internal.current_bisections WHERE run = $run
GROUP BY reason ORDER BY count(*) DESC, reason
"""


@dataclass(frozen=True)
class LabelSummary:
    """A label run's totals, over every call that worked on it."""

    round: int
    run: str
    source_run: str
    done: int
    """Problems, as is `failed`."""
    failed: int
    reasons: Mapping[str, int]
    """How many trajectories are `correct`, have a first error `found`, or are unknown, and why."""
    completions: int
    prompt_tokens: int
    generated_tokens: int
    seconds: float
    """How long this call took."""
    this_call: Progress


def label(
    job: JobSource,
    *,
    run: str,
    workspace: Location = DEFAULT_WORKSPACE,
    name: str | None = None,
    overrides: Overrides = (),
    beam_options: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> LabelSummary:
    """Label the trajectories of `run`, with the job's policy as completer. See `first_errors`.

    The round, format and task are those of `run`. A second call does only what is missing, new or
    changed. Failures and interruptions are as in `generate`.
    """
    started = time.monotonic()
    store, plan = plan_label(job, run, workspace, overrides, name)
    result = launch(store, plan, beam_options, on_progress)
    with closing(open_catalog(store, plan.job.round)) as connection, named_errors():
        rows = connection.sql(_REASONS, params={"run": plan.kind.run}).fetchall()
    return LabelSummary(
        round=plan.job.round,
        run=plan.kind.run,
        source_run=run,
        done=result.totals.done,
        failed=result.totals.failed,
        reasons={reason: count for reason, count, _ in rows},
        completions=round(sum(completions for *_, completions in rows)),
        prompt_tokens=result.totals.prompt_tokens,
        generated_tokens=result.totals.generated_tokens,
        seconds=time.monotonic() - started,
        this_call=result.this_call,
    )


def plan_label(
    job: JobSource, run: str, workspace: Location, overrides: Overrides, name: str | None = None
) -> tuple[Workspace, RunPlan]:
    """Completions give their answer as the run's own solutions did: in a box, or by printing it."""
    spec, store, source = prepare_notes(job, run, workspace, overrides)
    answer = source.settings.get("search", {}).get("answer", "model")
    spec = load_job(spec, {"search.answer": answer})
    return store, Label.plan(store, spec, source, name)
