"""A prober's training data: each problem's greedy answer without passages, and with them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.jobs.generate import prepare
from stepmine.jobs.job_file import JobSource, Overrides
from stepmine.jobs.query import connect
from stepmine.runs.kinds.drafts import DraftRun
from stepmine.runs.launch import OnProgress, Progress, launch
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location

_CORRECT = """
SELECT count(*) FILTER (tree = 0), count(*) FILTER (tree = 1) FROM trajectories
WHERE round = $round AND run = $run AND verdict = 'correct'
"""


@dataclass(frozen=True)
class Drafted:
    round: int
    run: str
    done: int
    failed: int
    correct_without: int
    correct_with: int
    """Problems whose draft with passages is correct."""
    seconds: float
    this_call: Progress


def draft(
    job: JobSource,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    problems: Location | None = None,
    overrides: Overrides = (),
    beam_options: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> Drafted:
    """Draft each training problem twice, grade both, and store their hidden states.

    The same settings resume the same run. It stops and raises as `generate` does.
    """
    started = time.monotonic()
    spec, store = prepare(job, workspace, problems, overrides)
    plan = DraftRun.plan(store, spec)
    run, result = plan.kind.run, launch(store, plan, beam_options, on_progress)
    with connect(workspace=workspace) as connection:
        (correct,) = connection.execute(_CORRECT, {"round": spec.round, "run": run}).fetchall()
    return Drafted(
        round=spec.round,
        run=run,
        done=result.totals.done,
        failed=result.totals.failed,
        correct_without=correct[0],
        correct_with=correct[1],
        seconds=time.monotonic() - started,
        this_call=result.this_call,
    )
