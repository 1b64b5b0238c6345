"""Loading the job of a run that writes notes on another run's trees."""

import json
from collections.abc import Mapping

from stepmine.jobs.job_file import JobSource, Overrides, load_job
from stepmine.runs.notes import Source
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.locations import Location
from stepmine.store.workspace import Workspace


def prepare_notes(
    job: JobSource, run: str, workspace: Location, overrides: Overrides
) -> tuple[Job, Workspace, Source]:
    """The job takes the round, format and task of `run`, and the libraries that its code had."""
    store = Workspace.open(workspace)
    sources = {each.round: each for each in Source.named(store, run)}
    round = next(iter(sources)) if len(sources) == 1 else load_job(job, overrides).round
    if round not in sources:
        rounds = " and ".join(map(str, sources))
        raise UsageError(f"Rounds {rounds} each have a run {run}. Choose one with --set round=N.")
    stored = sources[round].settings
    taken = {
        "round": round,
        "policy.format": stored["policy"]["format"],
        "task": stored["task"],
    }
    if isinstance(overrides, Mapping):
        spec = load_job(job, {**overrides, **taken})
    else:
        spec = load_job(job, [*overrides, *(f"{k}={json.dumps(v)}" for k, v in taken.items())])
    packages = [*spec.sandbox.packages, *stored.get("sandbox", {}).get("packages", ())]
    return load_job(spec, {"sandbox.packages": packages}), store, sources[round]
