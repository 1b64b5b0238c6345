"""Which of a job's settings a run uses, and which of those shape its results."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from stepmine.curation.staging import sha256
from stepmine.jobs.identity import changed, digest, identity
from stepmine.jobs.own_models import located
from stepmine.jobs.retrieval import prober_folder
from stepmine.models.hub import fingerprint
from stepmine.retrieval.index import corpus_digest
from stepmine.schemas.job import Job
from stepmine.schemas.model_specs import ModelSpec
from stepmine.schemas.purposes import Purpose
from stepmine.store.manifests import manifest_path
from stepmine.store.workspace import Workspace

_DATA_KEYS = (
    "seed", "reward.model", "policy.model", "policy.temperature", "policy.top_p",
    "policy.max_step_tokens", "sandbox.timeout_seconds", "sandbox.memory_mb",
    "sandbox.max_output_bytes", "discriminator.model", "discriminator.temperature",
    "discriminator.top_p", "discriminator.max_step_tokens",
)  # fmt: skip
_DATA_SECTIONS = ("search.", "evaluate.", "mutual.", "retrieval.")
"""These shape the data, as do the prompts and the model revision."""

_METHOD_KEYS = {
    "self_consistency": {"samples"},
    "best_of_n": {"samples", "samples_from", "aggregation"},
    "weighted_vote": {"samples", "samples_from", "aggregation"},
    "beam": {"candidates", "beam_width", "aggregation"},
    "mcts": {"candidates", "rollouts", "trajectories", "aggregation"},
}


def recorded_job(job: Job, purpose: Purpose) -> dict[str, Any]:
    """The settings that the run uses. Left out too is what may hold a URI with a secret."""
    keys: dict[str, Any] = dict.fromkeys(("round", "seed", "policy", "reward", "run"), True)
    method = job.evaluate.method
    if purpose is Purpose.DATA:
        keys |= {"search": True, "sandbox": True}
    else:
        keys["evaluate"] = {"method", "role", "seeds", "style", *_METHOD_KEYS.get(method, ())}
        keys["sandbox"] = job.evaluate.style == "code"
        keys["search"] = {"max_depth", "answer", *(["exploration"] if method == "mcts" else [])}
    if (mode := job.retrieval.mode) != "never":
        own = {"limit", "prober", "threshold"} if mode == "probe" else set()
        own |= {"layers"} if purpose is Purpose.DRAFTS else set()
        keys["retrieval"] = {"mode", "rounds", "passage_words", "passages", *own}
    if method == "mutual":
        keys |= {"mutual": True, "discriminator": True, "search": False}
    return job.model_dump(mode="json", include={key: own for key, own in keys.items() if own})


def data_settings(job: dict[str, Any]) -> dict[str, Any]:
    """Those of a recorded job's keys, dotted, that shape its data."""
    flat: dict[str, Any] = {
        "reward.model": None,
        "discriminator.model": None,
        "search.trees": 1,
        "retrieval.mode": "never",
    }
    for name, section in job.items():
        inner = section.items() if isinstance(section, dict) else ()
        flat |= {name: section} | {f"{name}.{key}": value for key, value in inner}
    return {k: v for k, v in flat.items() if k in _DATA_KEYS or k.startswith(_DATA_SECTIONS)}


def default_name(workspace: Workspace, job: Job, purpose: Purpose, prefix: str) -> str:
    """A run's name, which changes with whatever might change its results.

    That includes a server's address, since another server may give the same name to other weights.
    """
    own = identity(Job, recorded_job(job, purpose), resuming=False)
    facts = _facts(workspace, job, purpose)
    earlier = prefix + hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:6]
    path = manifest_path(job.round, earlier)
    stored = workspace.read_json([path]).get(path)
    if stored and not changed(identity(Job, stored["job"], resuming=False), own):
        return earlier
    return prefix + digest(own | {"files": facts[2:]})[:6]


def _facts(workspace: Workspace, job: Job, purpose: Purpose) -> list[Any]:
    keys = {"url", "revision", "prompt", "chat_template", "scale", "bias", "objective"}
    retrieval, in_words = job.retrieval, job.evaluate.style == "prose"
    prober = retrieval.mode == "probe" and retrieval.prober
    prompts = list(dict(job.prose).values()) if in_words else [job.policy.prompt_file]
    return [
        data_settings(recorded_job(job, purpose)),
        [spec.model_dump(mode="json", include=keys) for spec in _models(job)],
        fingerprints(located(workspace, job)),
        job.evaluate.recipe,
        sorted(job.run.problem_sets),
        [sha256(Path(name)) if os.path.isfile(name) else name for name in prompts if name],
        retrieval.mode != "never" and corpus_digest(retrieval),
        prober and fingerprint(prober_folder(workspace, prober)),
    ]


def fingerprints(job: Job) -> dict[str, str | None]:
    return {spec.section: fingerprint(spec.model) for spec in _models(job)}


def _models(job: Job) -> list[ModelSpec]:
    return [spec for spec in (job.policy, job.reward, job.discriminator) if spec]
