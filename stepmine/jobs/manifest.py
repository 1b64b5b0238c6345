"""A run's manifest: how its data was made, and so what a resumed run may not change."""

import logging
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from stepmine import __version__
from stepmine.grading import GRADER_VERSION
from stepmine.jobs.identity import changed, identity
from stepmine.jobs.settings import fingerprints, recorded_job
from stepmine.models.hub import fingerprint
from stepmine.pipelines.order import WorkOrder
from stepmine.schemas.columns import FORMAT_VERSION
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.purposes import Purpose, Selection
from stepmine.store.manifests import holds_data, manifest_path, read_manifest
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)


def describe(job: Job, run: str, purpose: Purpose = Purpose.DATA) -> dict[str, Any]:
    """What the job alone tells. It has its models' names as the user gave them."""
    return {
        "format": FORMAT_VERSION,
        "round": job.round,
        "run": run,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "stepmine_version": __version__,
        "grader_version": GRADER_VERSION,
        "model_revision": None,
        "prompt": None,
        "job": recorded_job(job, purpose),
    }


def particulars(order: WorkOrder, revision: str | None = None) -> dict[str, Any]:
    """The rest of a manifest: what was found out in preparing the run."""
    spec = order.job.retrieval
    return {
        "model_revision": revision,
        "prompt": order.template or order.prose or None,
        "reward_calibration": asdict(order.calibration) if order.calibration else None,
        "weights": fingerprints(order.job),
        "index": order.index,
        "tap": asdict(order.tap) if order.tap else None,
        "prober": fingerprint(spec.prober) if spec.mode == "probe" and spec.prober else None,
        "selection": asdict(order.selection) if order.selection else None,
    }


def stored_selection(workspace: Workspace, round: int, run: str) -> Selection | None:
    """How a run chose its answers, if it did."""
    if not (stored := read_manifest(workspace, round, run).get("selection")):
        return None
    return Selection(**stored | {"aggregations": tuple(stored["aggregations"])})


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
        if holds_data(round, run):
            what, other = f"Round {round}", "use another round (--set round=N) or workspace"
        raise UsageError(
            f"{what} was started with other settings, and its data would not match:{lines}\n"
            f"Restore them to resume, or {other}."
        )
    if stored["grader_version"] != manifest["grader_version"]:
        log.warning(
            "Round %d was started with another version of the grader. If you have not yet, run "
            "`stepmine regrade --round %d`, so that one version has graded all of it.",
            round,
            round,
        )


def _settings(manifest: dict[str, Any]) -> dict[str, Any]:
    # These may be unknown: a server need not tell its revision, nor be there to ask.
    known = {"model revision": manifest["model_revision"], "prompt": manifest["prompt"]}
    known |= {f"{name}'s weights": own for name, own in (manifest.get("weights") or {}).items()}
    known |= {"corpus": manifest.get("index"), "prober's weights": manifest.get("prober")}
    calibration = manifest.get("reward_calibration") or {}
    return (
        {
            "discriminator.model": None,
            "reward.model": None,
            "search.trees": 1,
            "retrieval.mode": "never",
        }
        | identity(Job, manifest["job"], resuming=True)
        | {key: value for key, value in known.items() if value}
        | {f"reward calibration, {key}": value for key, value in calibration.items()}
    )
