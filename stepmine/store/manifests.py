"""Where the manifests of runs are kept."""

import time
from typing import Any

from stepmine.schemas.errors import StorageError
from stepmine.schemas.records import Selection
from stepmine.store.workspace import Workspace

IMPORT = "import"
"""The kind of a run whose trees were written elsewhere."""


def round_run(round: int) -> str:
    """The name of the run that holds a round's own data."""
    return f"round-{round}"


def consensus_run(round: int) -> str:
    """The name of the run that holds a round's data for problems with no gold."""
    return f"consensus-{round}"


def holds_data(round: int, run: str) -> bool:
    """Whether a run made a round's own training data, and is no pilot or evaluation."""
    return run in (round_run(round), consensus_run(round))


def imported_runs(workspace: Workspace) -> set[tuple[int, str]]:
    """The round and name of each run whose trees were written elsewhere. Recipes read these too."""
    manifests = read_manifests(workspace)
    return {(each["round"], each["run"]) for each in manifests if each["kind"] == IMPORT}


def manifest_path(round: int, run: str) -> str:
    return f"manifests/round={round}/{run}.json"


def find_manifest(workspace: Workspace, round: int, run: str) -> dict[str, Any] | None:
    """None if it is missing or damaged."""
    path = manifest_path(round, run)
    manifest = workspace.read_json([path]).get(path)
    return _upgraded(manifest) if manifest else None


def read_manifest(workspace: Workspace, round: int, run: str) -> dict[str, Any]:
    for pause in (0, 1):  # Another task of the same run may be writing it.
        time.sleep(pause)
        if manifest := find_manifest(workspace, round, run):
            return manifest
    raise StorageError(
        f"{workspace.uri(manifest_path(round, run))} is damaged. Restore it from a copy, or delete "
        "it: the next call that resumes the run writes it anew, and cannot check its settings."
    )


def read_manifests(workspace: Workspace) -> list[dict[str, Any]]:
    """Every readable manifest, by round and run."""
    manifests = map(_upgraded, workspace.read_json(list(workspace.sizes("manifests"))).values())
    return sorted(manifests, key=lambda manifest: (manifest["round"], manifest["run"]))


def stored_selection(manifest: dict[str, Any]) -> Selection | None:
    """How a run chose its answers, if it did."""
    stored = manifest.get("selection")
    return Selection(**stored | {"aggregations": tuple(stored["aggregations"])}) if stored else None


def _upgraded(manifest: dict[str, Any]) -> dict[str, Any]:
    """A manifest of the first release, with what it left unsaid, such as its kind and format."""
    if "kind" in manifest:
        return manifest
    job, kind = manifest["job"], manifest["run"].partition("-")[0]
    evaluate = job.get("evaluate", {})
    if evaluate.get("samples_from"):
        kind = "rescore"
    elif kind in ("round", "pilot"):
        kind = "consensus" if evaluate else "generate" if "search" in job else "import"
    job["policy"]["format"] = "lines" if evaluate.get("style") == "prose" else "rstar"
    job["task"] = {"name": "math"}
    for model in filter(None, (job["policy"], job.get("discriminator"))):
        model |= {"api": "completions", "system": None, "thinking": None, "extra_body": {}}
    if "sandbox" in job:
        job["sandbox"]["packages"] = []
    if kind == "generate":
        job["search"].setdefault("trees", 1)
    return manifest | {"kind": kind}
