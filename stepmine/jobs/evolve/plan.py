"""The job of each round, from the one job file."""

from collections.abc import Mapping
from typing import Any

from stepmine.formats import FORMATS
from stepmine.jobs.job_file import load_job
from stepmine.models.gpus import gpu_groups
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import EvaluateSpec, Job
from stepmine.schemas.model_specs import ModelSpec, PolicySpec
from stepmine.store.models import model_name

_OWN_SECTIONS = ("policy", "reward", "search", "sandbox", "run", "seed", "retrieval")
_TUNED = {
    "api": "completions",
    "prompt": "tuned",
    "prompt_file": None,
    "system": None,
    "chat_template": False,
    "thinking": None,
}
"""How a policy is asked once it is trained, unless its format is conversational."""


def round_job(job: Job, round: int) -> Job:
    """The first round is the job itself. Each later one has the models of the round before."""
    settings: dict[str, Any] = {"round": round, "problems": None}
    overrides = dict(_dotted(job.evolve.by_round.get(round, {})))
    if round > job.round:
        backend = job.evolve.backend or ("torch" if job.policy.backend == "torch" else "vllm")
        own: dict[str, Any] = {"backend": backend, "revision": None, "url": ()}
        policy = job.policy.model_dump() | own | _as_trained(round_job(job, round - 1).policy)
        if overrides.get("policy.backend", backend) != "server":
            extra = policy["extra_body"]
            policy["extra_body"] = {
                key: extra[key] for key in extra.keys() & {"chat_template_kwargs"}
            }
        settings["policy"] = policy | {
            "model": model_name("policy", round - 1),
            "continues_turns": None,
        }
        settings["reward"] = None
        if job.evolve.reward_from is not None and round >= job.evolve.reward_from:
            shared = job.policy.model_dump(include=set(ModelSpec.model_fields))
            settings["reward"] = shared | own | {"model": model_name("reward", round - 1)}
    if foreign := [key for key in overrides if key.partition(".")[0] not in _OWN_SECTIONS]:
        raise UsageError(
            f"evolve.by_round.{round} cannot set {foreign[0]}. It takes {', '.join(_OWN_SECTIONS)}."
        )
    try:
        return load_job(job.model_dump() | settings, overrides)
    except UsageError as error:
        raise UsageError(f"With evolve.by_round.{round}: {error}") from None


def on_all_gpus(job: Job) -> Job:
    """With an engine for each GPU or group of them, unless its round says how many to start."""
    models = [model for model in (job.policy, job.reward) if model]
    is_set = "run.processes" in dict(_dotted(job.evolve.by_round.get(job.round, {})))
    if is_set or job.policy.backend != "vllm" or not (groups := gpu_groups(models)):
        return job
    return job.model_copy(update={"run": job.run.model_copy(update={"processes": len(groups)})})


def _as_trained(before: PolicySpec) -> dict[str, Any]:
    """The settings that ask a policy as the examples of the one `before` it do."""
    if FORMATS.find(before.format).create().conversational:
        return before.model_dump(include={*_TUNED, "format", "extra_body"})
    return dict(_TUNED)


def greedy_job(job: Job, round: int, name: str, limit: int | None) -> Job:
    """One likeliest solution to each problem, by the job's policy, as a run of `round`."""
    whole = {"limit": limit, "problem_sets": (), "where": None, "task": 0, "tasks": 1}
    run = job.run.model_copy(update=whole)
    return job.model_copy(update={"round": round, "evaluate": EvaluateSpec(name=name), "run": run})


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    pairs = []
    for key, value in settings.items():
        is_section = isinstance(value, Mapping) and value
        pairs += _dotted(value, f"{prefix}{key}.") if is_section else [(f"{prefix}{key}", value)]
    return pairs
