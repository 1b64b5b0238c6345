"""What a model was trained from, and whether another call asks for the same model."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stepmine.curation.staging import MANIFEST, sha256
from stepmine.models.hub import fingerprint
from stepmine.problems.sources import Source
from stepmine.schemas.errors import StorageError, UsageError
from stepmine.schemas.identity import Identity, changed, identity
from stepmine.schemas.train_specs import RewardTrainSpec, TrainSpec

SPECS = {"policy": TrainSpec, "reward": RewardTrainSpec}


def describe_data(data: Path, rated: Sequence[Source]) -> dict[str, Any]:
    """The checksums of the files, and all that an export's manifest knows of their origin."""
    checksums = {path.name: sha256(path) for path in sorted(data.glob("*.parquet"))}
    for source in rated:
        with source.fetched() as path:
            checksums[os.path.basename(source.name)] = sha256(path)
    if not checksums:
        raise UsageError(f"{data} holds no export. Make one with `stepmine export --format trl`.")
    return {"sha256": checksums, "manifest": _checked_manifest(data, checksums)}


def _checked_manifest(data: Path, checksums: Mapping[str, str]) -> dict[str, Any] | None:
    """An export's manifest, if it has one. Raises unless the data files are as it lists them."""
    if not (path := data / MANIFEST).is_file():
        return None
    remedy = f"Export it again; or, if you changed the data on purpose, delete {path}."
    try:
        manifest = dict(json.loads(path.read_bytes()))
        listed = {name: file["sha256"] for name, file in manifest.get("files", {}).items()}
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        raise StorageError(f"{path} is damaged. {remedy}") from None
    for name, expected in listed.items():
        if name.endswith(".parquet") and checksums.get(name) != expected:
            fault = "is damaged: it fails its checksum" if name in checksums else "is missing"
            raise StorageError(f"{data / name} {fault}. {remedy}")
    return manifest


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """What differs between two models' records, in words. Empty if they are of the same model."""

    def facts(record: Mapping[str, Any]) -> Identity:
        own = identity(SPECS[record["kind"]], record["settings"], resuming=True)
        data = {"data set": record["data"]["sha256"]} if "data" in record else {}
        return own | data | {"kind": record["kind"]}

    base = [] if _same_base(old["base"], new["base"]) else ["base model"]
    return " and ".join(changed(facts(old), facts(new)) + base)


def _same_base(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """A Hub model is known by its name and commit; a folder by its weights, wherever it lies."""
    if old["revision"] or new["revision"]:
        return bool((old["model"], old["revision"]) == (new["model"], new["revision"]))
    # The first release recorded only the folder. If that has moved, its name is all there is.
    if weights := old.get("weights") or fingerprint(old["model"]):
        return bool(weights == new["weights"])
    return Path(old["model"]).name == Path(new["model"]).name
