"""Where a workspace keeps the models that were trained on its data."""

import json
import os
import re
from pathlib import Path
from typing import Any

from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import Location
from stepmine.store.workspace import Workspace

RECORD = "stepmine_model.json"
"""In a checkpoint's folder: its settings, its data's lineage and its validation figures."""

OWN_NAME = re.compile(r"(policy|ppm|prm|orm|q|prober)-\d+")


def model_name(kind: str, round: int) -> str:
    """`kind` is `policy`, `prober`, a reward model's objective, or `reward` for `ppm`."""
    return f"{'ppm' if kind == 'reward' else kind}-{round}"


def model_folder(workspace: Workspace, name: str) -> str:
    return workspace.uri(f"models/{name}")


def own_folder(workspace: Workspace | None, name: str, out: Location | None) -> Path:
    """Where a new model goes: to `out`, or else into the workspace."""
    if out is None and not (workspace and workspace.is_local):
        raise UsageError("Trainers write to a disk, and the workspace is on none. Add --out.")
    if out is not None and "://" in os.fspath(out):
        raise UsageError(f"Trainers write to a disk, and {out} is not on one. Name a folder.")
    return Path(model_folder(workspace, name) if workspace and not out else out or "").absolute()


def read_record(folder: Location, name: str = RECORD) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        return dict(json.loads(Path(folder, name).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}
