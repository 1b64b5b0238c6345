"""Pricing a round by a pilot on a random sample of its problems."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from stepmine.curation.backlog import count_problems
from stepmine.curation.views import Connection
from stepmine.jobs.generate import prepare, round_kind
from stepmine.jobs.job_file import JobSource, Overrides
from stepmine.jobs.query import connect
from stepmine.runs.launch import OnProgress, launch
from stepmine.runs.projection import Interval, project_count, project_sum
from stepmine.schemas.errors import StepmineError, UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.attempts import Attempt, read_rows
from stepmine.store.launches import Heartbeat, total
from stepmine.store.workspace import Workspace, parquet_bytes, unique_name

_SHARE, _FEWEST, _MOST = 0.02, 64, 4096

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


@dataclass(frozen=True)
class Estimate:
    """Projections for the whole round, each with a 95% interval."""

    run: str
    """The name under which the pilot's own rows are stored."""
    problems: int
    sampled: int
    failed: int
    """Sampled problems that failed. The projections leave them out."""
    gpus: float
    workers: int
    """How many worker processes took part. The time is projected for as many."""
    was_saturated: bool
    """Whether the pilot kept its workers full for a while. If not, a whole round runs faster."""
    seconds: Interval
    gpu_hours: Interval
    generated_tokens: Interval
    prompt_tokens: Interval
    storage_bytes: Interval
    solved: Interval
    trajectories: Interval
    pairs: Interval
    steps: int = 0
    """The pilot's own, as in a round's summary."""
    dropped_steps: int = 0
    drop_cause: str | None = None


def estimate(
    job: JobSource,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    problems: Location | None = None,
    overrides: Overrides = (),
    beam_options: Sequence[str] = (),
    sample: int | None = None,
    gpus: float | None = None,
    on_progress: OnProgress | None = None,
) -> Estimate:
    """Run the job on `sample` problems, and project the round on the same hardware.

    The sample is 2% by default, but from 64 to 4,096. `gpus` is how many serve the policy: by
    default one for each URL.
    """
    if (sample is not None and sample < 2) or (gpus is not None and gpus <= 0):
        raise UsageError("A pilot needs a sample of at least 2 problems, and gpus above 0.")
    spec, store = prepare(job, workspace, problems, overrides)
    kind = round_kind(spec)
    population = count_problems(store, spec.run, kind.scope)
    size = min(population, sample or max(_FEWEST, min(_MOST, round(_SHARE * population))))
    run, readings = f"pilot-{unique_name()}", list[Sequence[Heartbeat]]()

    def watch(beats: Sequence[Heartbeat]) -> None:
        readings.append([beat for beat in beats if beat.counts])

    plan = kind.plan(store, _pilot(spec, size), run)
    result = launch(store, plan, beam_options, on_progress, on_heartbeats=watch)
    with connect(workspace=workspace) as connection:
        rows = _per_problem(connection, run, size, population)

    def project(column: str) -> Interval:
        return project_sum(rows[column], population)

    done, tokens = len(rows["nodes"]), project("generated_tokens")
    overall, steady = _token_rates(readings, spec.run.concurrency)
    best = max(overall, steady or 0)
    seconds = Interval(tokens.value / best, tokens.low / best, tokens.high / overall)
    gpus = gpus or max(1, len(spec.policy.url))
    commits = max(population / spec.run.shard_size, seconds.value / spec.run.commit_seconds, 1)
    (per_commit, in_rows), counts = _sizes(store, result.attempts), result.totals
    workers = len(readings[-1])
    # A cluster's worker takes two shards at once. If that used them all, others may have had none.
    had_enough = not beam_options or math.ceil(size / spec.run.shard_size) > 2 * workers
    return Estimate(
        run=run,
        problems=population,
        sampled=size,
        failed=size - done,
        gpus=gpus,
        workers=workers,
        was_saturated=(steady is not None and had_enough) or size == population,
        seconds=seconds,
        gpu_hours=seconds.scaled(gpus / 3600),
        generated_tokens=tokens,
        prompt_tokens=project("prompt_tokens"),
        storage_bytes=project("nodes").scaled(in_rows / sum(rows["nodes"]), commits * per_commit),
        solved=project_count(sum(map(bool, rows["correct"])), done, population),
        trajectories=project("trajectories"),
        pairs=project("pairs"),
        steps=counts.steps,
        dropped_steps=counts.dropped_steps,
        drop_cause=counts.drop_cause,
    )


def _pilot(job: Job, size: int) -> Job:
    """The first problems in id order are a random sample. Every process gets a shard of them."""
    shard_size = min(job.run.shard_size, math.ceil(size / job.run.processes))
    changes = {"limit": size or None, "task": 0, "tasks": 1, "shard_size": shard_size or 1}
    return job.model_copy(update={"run": job.run.model_copy(update=changes)})


def _per_problem(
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


def _token_rates(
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


def _sizes(store: Workspace, attempts: Sequence[Attempt]) -> tuple[float, float]:
    """The bytes that a commit takes whatever it holds, and the bytes of all the pilot's rows."""
    done = [attempt for attempt in attempts if attempt.status == "done"]
    fixed = sum(len(parquet_bytes(read_rows(store, done[0], table)[:1])) for table in done[0].files)
    stored = sum(file["bytes"] for attempt in done for file in attempt.files.values())
    return fixed, max(0, stored - fixed * len(done))
