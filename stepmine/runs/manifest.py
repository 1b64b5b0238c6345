"""A run's manifest: how its data was made, and so what a resumed run may not change."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from stepmine import __version__
from stepmine.formats import FORMATS
from stepmine.models.hub import fingerprint
from stepmine.pipelines.tools import Toolset
from stepmine.plugins import Plugin
from stepmine.runs.plan import RunPlan
from stepmine.schemas.columns import FORMAT_VERSION
from stepmine.schemas.errors import UsageError
from stepmine.schemas.identity import Identity, changed, identity
from stepmine.schemas.job import Job, TaskSpec
from stepmine.search.generator import SOLVE
from stepmine.store.manifests import IMPORT, find_manifest, holds_data, manifest_path, read_manifest
from stepmine.store.workspace import Workspace
from stepmine.tasks.registry import TASKS, grader_version

log = logging.getLogger(__name__)

_UNUSED = {"reward.model": None, "discriminator.model": None, "retrieval.mode": "never"}
"""What it means that a manifest lacks a section."""


def new_manifest(kind: str, run: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` name their models as the user did, which holds when the workspace moves."""
    return {
        "format": FORMAT_VERSION,
        "round": settings["round"],
        "run": run,
        "kind": kind,
        "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "stepmine_version": __version__,
        "grader_version": grader_version(TaskSpec.model_validate(settings.get("task", {}))),
        "job": settings,
    }


def describe(plan: RunPlan, revision: str | None = None) -> dict[str, Any]:
    """The manifest of a planned run. `revision` is its main model's."""
    toolset, retrieval = plan.toolset, plan.toolset.retrieval
    main = next(iter(toolset.generators.values()), None)
    prompts, unframed = (dict(main.prompts), main.unframed) if main else ({}, None)
    prober = retrieval and retrieval.spec.mode == "probe" and retrieval.spec.prober
    return new_manifest(plan.kind.kind, plan.kind.run, plan.settings) | {
        "model_revision": revision,
        "prompt": prompts if prompts.keys() - {SOLVE} else prompts.get(SOLVE),
        **({"message": unframed[SOLVE]} if unframed and SOLVE in unframed else {}),
        "reward_calibration": toolset.reward and asdict(toolset.reward.calibration),
        "weights": {spec.section: fingerprint(spec.model) for spec in toolset.models},
        "code": code_versions(toolset, plan.plugins),
        "index": retrieval and retrieval.index,
        "tap": retrieval and retrieval.layers and asdict(retrieval.layers),
        "prober": fingerprint(prober) if prober else None,
        "selection": plan.selection and asdict(plan.selection),
        **({"source_run": plan.source_run} if plan.source_run else {}),
    }


def code_versions(toolset: Toolset, others: Mapping[str, Plugin[Any]] = {}) -> dict[str, str]:
    """The hash of each class of the user's, by its key. In an identity it replaces the path."""
    plugins: dict[str, Plugin[Any]] = {
        FORMATS.key: toolset.format,
        TASKS.key: toolset.task,
        **others,
    }
    return {key: plugin.version for key, plugin in plugins.items() if plugin.version}


def claim(workspace: Workspace, manifest: dict[str, Any], *, is_unused: bool) -> None:
    """Write the manifest, or check it against the one that the run already has.

    `is_unused` says that nothing was or is being made under the old one, which may then go.
    """
    round, run = manifest["round"], manifest["run"]
    path = manifest_path(round, run)
    if is_unused and workspace.exists(path):
        old = find_manifest(workspace, round, run)
        if old is None or _identity(old) != _identity(manifest):
            workspace.delete([path])
    with suppress(FileExistsError):
        workspace.write_json(path, manifest)
        return
    check(workspace, manifest)


def check(workspace: Workspace, manifest: dict[str, Any]) -> None:
    """Refuse settings that differ from those in the run's manifest, if it has one."""
    round, run = manifest["round"], manifest["run"]
    if not workspace.exists(manifest_path(round, run)):
        return
    stored = read_manifest(workspace, round, run)
    before, now = _identity(stored), _identity(manifest)
    # How an engine is set up says nothing of another kind of engine.
    moved = tuple(
        f"{name}.{key}"
        for name, spec in manifest["job"].items()
        if isinstance(spec, dict)
        and (stored["job"].get(name) or {}).get("backend") != spec.get("backend")
        for key in ("dtype", "engine_args")
    )
    if keys := [key for key in changed(before, now) if key not in moved]:
        lines = "".join(
            f"\n  {key}: "
            + ("its text differs" if key == "prompt" else f"{before[key]}, now {now[key]}")
            for key in keys
        )
        what, other = run, "start another run, with another seed or --name"
        if manifest["kind"] == IMPORT:
            other = "import under another --name"
        if holds_data(round, run):
            what = f"Round {round}"
            other = (
                "try them beside it (--name NAME), throw it away (`stepmine runs discard`), "
                "or use another round (--set round=N) or workspace"
            )
        raise UsageError(
            f"{what} was started with other settings, and its data would not match:{lines}\n"
            f"Restore them to resume, or {other}."
        )
    if stored["grader_version"] != manifest["grader_version"]:
        log.warning(
            "Round %d was started with another version of the grader or verifier. If you have not "
            "yet, run `stepmine regrade --round %d`, so that one version has graded all of it.",
            round,
            round,
        )


def differences(
    one: dict[str, Any] | None, other: dict[str, Any] | None
) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting that bears on results and differs between two manifests."""
    if not (one and other):
        return {}
    first, second = (
        _identity(each) | identity(Job, each["job"], resuming=False) for each in (one, other)
    )
    found = {key: (first[key], second[key]) for key in changed(first, second)}
    if "prompt" in found:
        found["prompt"] = ("one text", "another")
    return {key: values for key, values in found.items() if not key.startswith("run.")}


def _identity(manifest: dict[str, Any]) -> Identity:
    # These may be unknown: a server need not tell its revision, nor be there to ask.
    known = {"model revision": manifest.get("model_revision"), "prompt": manifest.get("prompt")}
    known |= {f"{name}'s weights": own for name, own in (manifest.get("weights") or {}).items()}
    known |= {"corpus": manifest.get("index"), "prober's weights": manifest.get("prober")}
    known |= {"--run": manifest.get("source_run")}
    calibration = manifest.get("reward_calibration") or {}
    facts: Identity = _UNUSED | identity(Job, manifest["job"], resuming=True)
    facts |= manifest.get("code", {}) | {key: value for key, value in known.items() if value}
    return facts | {f"reward calibration, {key}": value for key, value in calibration.items()}
