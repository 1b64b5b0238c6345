"""A run's manifest: how its data was made, and so what a resumed run may not change."""

import logging
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from stepmine import __version__
from stepmine.grading import GRADER_VERSION
from stepmine.models import Calibration
from stepmine.schemas.columns import FORMAT_VERSION
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.store.manifests import manifest_path, read_manifest
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)

_DATA_KEYS = (
    "seed", "reward.model", "policy.model", "policy.temperature", "policy.top_p",
    "policy.max_step_tokens", "sandbox.timeout_seconds", "sandbox.memory_mb",
    "sandbox.max_output_bytes",
)  # fmt: skip
"""These shape the data, as do all of `search`, the prompt and the model revision."""


def describe(
    job: Job,
    run: str,
    template: str | None,
    revision: str | None,
    calibration: Calibration | None = None,
) -> dict[str, Any]:
    return {
        "format": FORMAT_VERSION,
        "round": job.round,
        "run": run,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "stepmine_version": __version__,
        "grader_version": GRADER_VERSION,
        "model_revision": revision,
        "prompt": template,
        "reward_calibration": asdict(calibration) if calibration else None,
        "job": job.model_dump(
            mode="json", exclude={"problems", "evolve"}
        ),  # Both may hold URIs with secrets.
    }


def claim(workspace: Workspace, manifest: dict[str, Any], *, is_unused: bool) -> None:
    """Write the manifest, or check it against the one that the run already has.

    `is_unused` says that nothing was or is being made under the old one, which may then go.
    """
    round, run = manifest["round"], manifest["run"]
    path = manifest_path(round, run)
    if is_unused and workspace.exists(path):
        old = workspace.read_json([path]).get(path)
        if old is None or _settings(old) != _settings(manifest):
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
    before, now = _settings(stored), _settings(manifest)
    changed = [key for key in now if key in before and before[key] != now[key]]
    if changed:
        lines = "".join(
            f"\n  {key}: "
            + ("its text differs" if key == "prompt" else f"{before[key]}, now {now[key]}")
            for key in changed
        )
        raise UsageError(
            f"Round {round} was started with other settings, and its data would not match:{lines}\n"
            "Restore them to resume, or use another round (--set round=N) or workspace."
        )
    if stored["grader_version"] != manifest["grader_version"]:
        log.warning(
            "Round %d was started with another version of the grader. If you have not yet, run "
            "`stepmine regrade --round %d`, so that one version has graded all of it.",
            round,
            round,
        )


def _settings(manifest: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {"reward.model": None, "search.trees": 1}
    for name, section in manifest["job"].items():
        inner = section.items() if isinstance(section, dict) else ()
        flat |= {name: section} | {f"{name}.{key}": value for key, value in inner}
    settings = {k: v for k, v in flat.items() if k in _DATA_KEYS or k.startswith("search.")}
    # These may be unknown: a server need not tell its revision, nor be there to ask.
    known = {
        "model revision": manifest["model_revision"],
        "prompt": manifest["prompt"],
        "reward calibration": manifest.get("reward_calibration"),
    }
    return settings | {key: value for key, value in known.items() if value}
