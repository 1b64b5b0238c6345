"""A pilot: a round on a sample of its problems, and what can be measured from it."""

import math
from collections.abc import Sequence
from itertools import pairwise

from stepmine.curation.views import Connection
from stepmine.schemas.errors import StepmineError
from stepmine.schemas.job import Job
from stepmine.store.attempts import Attempt, read_rows
from stepmine.store.launches import Heartbeat, total
from stepmine.store.workspace import Workspace, parquet_bytes

_PER_PROBLEM = """
WITH counted AS (
    SELECT problem_id, 'nodes' AS what FROM nodes WHERE run = $run
    UNION ALL SELECT problem_id, 'trajectories' FROM trajectories WHERE run = $run
    UNION ALL SELECT problem_id, 'pairs' FROM pairs WHERE run = $run
)
SELECT any_value(generated_tokens) AS generated_tokens, any_value(prompt_tokens) AS prompt_tokens,
       any_value(correct_leaves) AS correct, count_if(what = 'nodes') AS nodes,
       count_if(what = 'trajectories') AS trajectories, count_if(what = 'pairs') AS pairs
FROM outcomes JOIN counted USING (problem_id) WHERE run = $run GROUP BY problem_id
"""


def pilot_job(job: Job, size: int) -> Job:
    """The first problems in id order are a random sample. Every process gets a shard of them."""
    shard_size = min(job.run.shard_size, math.ceil(size / job.run.processes))
    changes = {"limit": size or None, "task": 0, "tasks": 1, "shard_size": shard_size or 1}
    return job.model_copy(update={"run": job.run.model_copy(update=changes)})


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


def token_rates(
    readings: Sequence[Sequence[Heartbeat]], concurrency: int
) -> tuple[float, float | None]:
    """Tokens a second over the whole pilot, and over the time in which its workers were full.

    A pilot spends much of its time starting and draining, which a long round does not.
    """
    readings = [beats for beats in readings if beats]
    start = min(beat.started for beat in readings[-1])
    points = [
        (
            max(beat.time for beat in beats),
            total(beats, "generated_tokens"),
            total(beats, "in_flight") >= 0.9 * concurrency * len(beats),
        )
        for beats in readings
    ]
    full = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(points) if a[2] and b[2]]
    seconds = sum(span for span, _ in full)
    steady = sum(tokens for _, tokens in full) / seconds if seconds else None
    return max(points[-1][1], 1) / (points[-1][0] - start), steady


def commit_sizes(store: Workspace, attempts: Sequence[Attempt]) -> tuple[float, float]:
    """The bytes that a commit takes whatever it holds, and the bytes of all the pilot's rows."""
    done = [attempt for attempt in attempts if attempt.status == "done"]
    fixed = sum(len(parquet_bytes(read_rows(store, done[0], table)[:1])) for table in done[0].files)
    stored = sum(file["bytes"] for attempt in done for file in attempt.files.values())
    return fixed, max(0, stored - fixed * len(done))
