"""A pilot: a run on a sample of its problems, and what can be measured from it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from stepmine.curation.views import Connection
from stepmine.runs.plan import RunPlan
from stepmine.schemas.errors import StepmineError
from stepmine.schemas.result_tables import NOTE_TABLES
from stepmine.store.attempts import Attempt, read_parts
from stepmine.store.compaction import PART_PROBLEMS
from stepmine.store.launches import Heartbeat, total
from stepmine.store.workspace import Workspace, parquet_bytes

_ROWS = " UNION ALL ".join(
    f"SELECT problem_id, '{table}' AS what FROM {table} WHERE run = $run"
    for table in ("nodes", "trajectories", "pairs", *NOTE_TABLES)
)
_PER_PROBLEM = f"""
WITH counted AS ({_ROWS})
SELECT any_value(generated_tokens) AS generated_tokens, any_value(prompt_tokens) AS prompt_tokens,
       coalesce(any_value(correct_leaves), 0) AS correct, 1 AS done,
       1 + count(what) FILTER (what NOT IN ('trajectories', 'pairs')) AS rows,
       count(what) FILTER (what = 'trajectories') AS trajectories,
       count(what) FILTER (what = 'pairs') AS pairs
FROM outcomes LEFT JOIN counted USING (problem_id)
WHERE run = $run AND status = 'done' GROUP BY problem_id
"""


def pilot_plan(plan: RunPlan, run: str, size: int) -> RunPlan:
    """The first problems in id order are a random sample. Every process gets a shard of them."""
    job = plan.job
    shard_size = min(job.run.shard_size, math.ceil(size / job.run.processes))
    changes = {"limit": size or None, "task": 0, "tasks": 1, "shard_size": shard_size or 1}
    job = job.model_copy(update={"run": job.run.model_copy(update=changes)})
    kind: Any = plan.kind
    return replace(
        plan,
        job=job,
        kind=replace(kind, run=run),
        toolset=replace(plan.toolset, earlier_notes=None),
    )


def per_problem(
    connection: Connection, run: str, size: int, population: int
) -> dict[str, list[float]]:
    rows = connection.sql(_PER_PROBLEM, params={"run": run}).to_arrow_table()
    if len(rows) < min(2, population):
        errors = connection.sql(
            "SELECT mode(error) FROM outcomes WHERE run = $run", params={"run": run}
        )
        raise StepmineError(
            f"{size - len(rows)} of the pilot's {size} problems failed: {errors.fetchall()[0][0]}"
        )
    return {name: [float(x) for x in values] for name, values in rows.to_pydict().items()}


def rates(
    readings: Sequence[Sequence[Heartbeat]], counter: str, concurrency: int
) -> tuple[float, float | None]:
    """A counter's rise a second over the whole pilot, and while its workers were full.

    A pilot spends much of its time starting and draining, which a long round does not.
    """
    readings = [beats for beats in readings if beats]
    start = min(beat.started for beat in readings[-1])
    points = [
        (
            max(beat.time for beat in beats),
            total(beats, counter),
            total(beats, "in_flight") >= 0.9 * concurrency * len(beats),
        )
        for beats in readings
    ]
    full = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(points) if a[2] and b[2]]
    seconds = sum(span for span, _ in full)
    steady = sum(rise for _, rise in full) / seconds if seconds else None
    return max(points[-1][1], 1) / (points[-1][0] - start), steady


def commit_sizes(store: Workspace, attempts: Sequence[Attempt]) -> tuple[float, float]:
    """The bytes that a part takes whatever it holds, and the bytes of all the pilot's rows."""
    done = [attempt for attempt in attempts if attempt.status == "done"]
    fixed = sum(len(parquet_bytes(rows[:1])) for rows in next(read_parts(store, done[0])).values())
    parts = sum(math.ceil(len(attempt.problems) / PART_PROBLEMS) for attempt in done)
    return fixed, max(0, sum(attempt.bytes for attempt in done) - fixed * parts)
