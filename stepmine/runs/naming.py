"""The names of runs. One that was given none is named by a hash of its identity."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stepmine.curation.staging import sha256
from stepmine.models.hub import fingerprint
from stepmine.pipelines.tools import Toolset
from stepmine.retrieval.index import corpus_digest
from stepmine.runs.manifest import code_versions
from stepmine.runs.retrieval import prober_folder
from stepmine.schemas.errors import UsageError
from stepmine.schemas.identity import changed, digest, identity
from stepmine.schemas.job import RUN_NAME, Job
from stepmine.store.manifests import find_manifest
from stepmine.store.workspace import Workspace


def check_run_name(name: str) -> None:
    if not re.fullmatch(RUN_NAME, name):
        raise UsageError(f"--name takes up to 80 letters, digits and . _ -, not {name!r}.")


def named_run(prefix: str, name: str) -> str:
    """The run that `--name` stands for. The run's whole name does too."""
    return f"{prefix}-{name.removeprefix(f'{prefix}-')}"


def default_name(
    workspace: Workspace, job: Job, settings: Mapping[str, Any], toolset: Toolset, prefix: str
) -> str:
    """It changes with whatever might change the results.

    That includes a server's address, since another server may give the same name to other weights.
    """
    retrieval = job.retrieval
    prober = retrieval.mode == "probe" and retrieval.prober
    facts = _model_facts(toolset) | {
        "recipe": job.evaluate.recipe,
        "corpus": retrieval.mode != "never" and corpus_digest(retrieval),
        "prober": prober and fingerprint(prober_folder(workspace, prober)),
    }
    own = identity(Job, settings, resuming=False)
    earlier = f"{prefix}-{_first_release_hash(job, settings, facts)}"
    stored = find_manifest(workspace, job.round, earlier)
    if stored and not (job.run.where or changed(identity(Job, stored["job"], resuming=False), own)):
        return earlier
    return f"{prefix}-{digest(own | facts | code_versions(toolset))}"


def notes_digest(settings: Mapping[str, Any], toolset: Toolset) -> str:
    """As a round does, a run of notes resumes on another server that has the same model."""
    own = identity(Job, settings, resuming=True)
    return digest(own | _model_facts(toolset) | code_versions(toolset))


def _model_facts(toolset: Toolset) -> dict[str, Any]:
    return {
        "weights": {spec.section: fingerprint(spec.model) for spec in toolset.models},
        "prompts": {section: dict(each.prompts) for section, each in toolset.generators.items()},
    }


def _first_release_hash(job: Job, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> str:
    """How the first release named its runs, so that they resume. This must never change."""
    sampling = ("model", "temperature", "top_p", "max_step_tokens")
    chosen = {"policy": sampling, "discriminator": sampling, "reward": ("model",)}
    chosen["sandbox"] = ("timeout_seconds", "memory_mb", "max_output_bytes")
    flat = {"seed": job.seed, "search.trees": 1, "retrieval.mode": "never"}
    flat |= {"reward.model": None, "discriminator.model": None}
    for name in (*chosen, "search", "evaluate", "mutual", "retrieval"):
        section = settings.get(name) or {}
        flat |= {
            f"{name}.{key}": section[key] for key in section if key in chosen.get(name, section)
        }
    models = {
        name: spec for name in ("policy", "reward", "discriminator") if (spec := settings.get(name))
    }
    placing = {"url", "revision", "prompt", "chat_template", "scale", "bias", "objective"}
    in_words = settings["evaluate"]["style"] == "prose"
    prompts = list(dict(job.prose).values()) if in_words else [job.policy.prompt_file]
    return digest(
        [
            flat,
            [{key: spec[key] for key in placing & spec.keys()} for spec in models.values()],
            {name: fingerprint(spec["model"]) for name, spec in models.items()} | facts["weights"],
            facts["recipe"],
            sorted(job.run.problem_sets),
            [sha256(Path(name)) if os.path.isfile(name) else name for name in prompts if name],
            facts["corpus"],
            facts["prober"],
        ]
    )
