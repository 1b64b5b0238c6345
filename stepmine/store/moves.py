"""Moving many files to the trash or back, as if at once.

A note lists the files before any of them moves. While it exists, readers pass over the attempts
that it names, so no view shows part of a run. If the mover is killed, the next writer finishes.
"""

from collections.abc import Collection, Mapping
from typing import Any

from stepmine.store.workspace import Workspace, unique_name

_FOLDER = "moves"


def move_together(
    workspace: Workspace,
    targets: Mapping[str, str],
    attempts: Collection[str],
    then_delete: str = "",
) -> None:
    """Move each file to its target, in order. `then_delete` is a folder that goes afterwards."""
    note = {"targets": dict(targets), "attempts": list(attempts), "then_delete": then_delete}
    workspace.write_json(path := f"{_FOLDER}/{unique_name()}.json", note)
    _finish(workspace, path, note)


def finish_moves(workspace: Workspace) -> bool:
    """Returns whether there were any. Safe beside the mover itself."""
    for path, note in (notes := _notes(workspace)).items():
        _finish(workspace, path, note)
    return bool(notes)


def moving_attempts(workspace: Workspace) -> set[str]:
    return {name for note in _notes(workspace).values() for name in note["attempts"]}


def _notes(workspace: Workspace) -> dict[str, Any]:
    """One that was cut short is left out. None of its files has moved."""
    return workspace.read_json(list(workspace.sizes(_FOLDER)))


def _finish(workspace: Workspace, path: str, note: Mapping[str, Any]) -> None:
    for source, target in note["targets"].items():
        if not workspace.exists(path):
            return  # Another has finished it, and other files may have these names by now.
        workspace.move(source, target)
    if note["then_delete"]:
        workspace.delete_folder(note["then_delete"])
    workspace.delete([path])
