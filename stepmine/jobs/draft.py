"""A prober's training data: each problem's greedy answer without passages, and with them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stepmine.jobs.generate import Progress, prepare, progress_of, reporting
from stepmine.jobs.job_file import JobSource, Overrides
from stepmine.jobs.orders import focused
from stepmine.jobs.query import connect
from stepmine.jobs.runs import advance, run_attempts
from stepmine.jobs.settings import default_name
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.purposes import Purpose
from stepmine.store.tally import tally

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
    on_progress: Callable[[Progress], None] | None = None,
) -> Drafted:
    """Draft each training problem twice, grade both, and store their hidden states.

    The same settings resume the same run. It stops and raises as `generate` does.
    """
    started = time.monotonic()
    spec, store = prepare(job, workspace, problems, overrides)
    run = default_name(store, focused(spec, Purpose.DRAFTS), Purpose.DRAFTS, "drafts-")
    result = advance(store, spec, run, beam_options, reporting(on_progress), purpose=Purpose.DRAFTS)
    result.raise_if_stopped()
    counts = tally(store, run_attempts(store, spec.round, run))
    with connect(workspace=workspace) as connection:
        (correct,) = connection.execute(_CORRECT, {"round": spec.round, "run": run}).fetchall()
    return Drafted(
        round=spec.round,
        run=run,
        done=counts.done,
        failed=counts.failed,
        correct_without=correct[0],
        correct_with=correct[1],
        seconds=time.monotonic() - started,
        this_call=progress_of(result.pending, result.beats),
    )
