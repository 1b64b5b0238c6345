"""Pricing a run by a pilot on a random sample of its problems."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.curation.backlog import count_problems
from stepmine.jobs.generate import prepare, round_kind
from stepmine.jobs.job_file import JobSource, Overrides
from stepmine.jobs.label import plan_label
from stepmine.jobs.query import connect
from stepmine.jobs.review import plan_review
from stepmine.models.gpus import gpus_in_use
from stepmine.runs.launch import OnProgress, launch
from stepmine.runs.pilot import commit_sizes, per_problem, pilot_plan, rates
from stepmine.runs.projection import Interval, project_count, project_sum
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.compaction import FINISHED, PART_PROBLEMS
from stepmine.store.launches import SATURATED, Heartbeat, front_end_load
from stepmine.store.workspace import unique_name

_SHARE, _FEWEST, _MOST = 0.02, 64, 4096
_PLANS = {"label": plan_label, "review": plan_review}


@dataclass(frozen=True)
class Estimate:
    """Projections for the whole run, each with a 95% interval."""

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
    """This and the next two are 0 for `label` and `review`, which make no trees."""
    trajectories: Interval
    pairs: Interval
    steps: int = 0
    """The pilot's own, as in a round's summary."""
    dropped_steps: int = 0
    drop_cause: str | None = None
    source_run: str | None = None
    """The run to be labelled or reviewed, if that is what was priced."""
    front_end_load: float | None = None
    """The share of a core that the busiest server's front end used, if the servers tell."""

    @property
    def is_limited_by_front_end(self) -> bool:
        return (self.front_end_load or 0) > SATURATED


def estimate(
    job: JobSource,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    problems: Location | None = None,
    overrides: Overrides = (),
    beam_options: Sequence[str] = (),
    sample: int | None = None,
    gpus: float | None = None,
    run: str | None = None,
    kind: str | None = None,
    on_progress: OnProgress | None = None,
) -> Estimate:
    """Run the job on `sample` problems, and project the round on the same hardware.

    The sample is 2% by default, but from 64 to 4,096. `gpus` is how many serve the policy: by
    default those of the workers' own engines, or else one for each URL.

    With `run`, it prices the `label` of that run instead, or with `kind="review"` its `review`.
    """
    if (sample is not None and sample < 2) or (gpus is not None and gpus <= 0):
        raise UsageError("A pilot needs a sample of at least 2 problems, and gpus above 0.")
    if kind is not None and (run is None or kind not in _PLANS):
        raise UsageError(f"--kind goes with --run, and is {' or '.join(_PLANS)}.")
    if run is not None and problems:
        raise UsageError("--run prices work on stored trees, so it takes no --problems.")
    pilot = f"pilot-{unique_name()}"
    if run is None:
        spec, store = prepare(job, workspace, problems, overrides)
        plan = round_kind(spec).plan(store, spec, pilot)
    else:
        store, plan = _PLANS[kind or "label"](job, run, workspace, overrides)
    spec = plan.job
    population = count_problems(store, spec.run, plan.scope)
    size = min(population, sample or max(_FEWEST, min(_MOST, round(_SHARE * population))))
    readings, loads = list[Sequence[Heartbeat]](), list[float]()

    def watch(beats: Sequence[Heartbeat]) -> None:
        readings.append([beat for beat in beats if beat.counts])
        if (load := front_end_load(beats)) is not None:
            loads.append(load)

    plan = pilot_plan(plan, pilot, size)
    result = launch(store, plan, beam_options, on_progress, on_heartbeats=watch)
    with connect(workspace=workspace) as connection:
        rows = per_problem(connection, pilot, size, population)

    def project(column: str) -> Interval:
        return project_sum(rows[column], population)

    done, tokens = len(rows["done"]), project("generated_tokens")
    counter = "generated_tokens" if tokens.value else "done"  # A reward model writes none.
    work, (overall, steady) = project(counter), rates(readings, counter, spec.run.concurrency)
    best = max(overall, steady or 0)
    seconds = Interval(work.value / best, work.low / best, work.high / overall)
    gpus = gpus or gpus_in_use(plan.toolset.models, spec.run.processes)
    commits = max(population / spec.run.shard_size, seconds.value / spec.run.commit_seconds, 1)
    parts = commits if commits < FINISHED.fewest else max(1, population / PART_PROBLEMS)
    (per_part, in_rows), counts = commit_sizes(store, result.attempts), result.totals
    solved = project_count(sum(map(bool, rows["correct"])), done, population)
    workers = len(readings[-1])
    # A cluster's worker takes two shards at once. If that used them all, others may have had none.
    had_enough = not beam_options or math.ceil(size / spec.run.shard_size) > 2 * workers
    return Estimate(
        run=pilot,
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
        storage_bytes=project("rows").scaled(in_rows / sum(rows["rows"]), parts * per_part),
        solved=solved.scaled(0 if run else 1),
        trajectories=project("trajectories"),
        pairs=project("pairs"),
        steps=counts.steps,
        dropped_steps=counts.dropped_steps,
        drop_cause=counts.drop_cause,
        source_run=run,
        # The upper quartile, since a pilot spends much of its time starting and draining.
        front_end_load=sorted(loads)[3 * len(loads) // 4] if loads else None,
    )
