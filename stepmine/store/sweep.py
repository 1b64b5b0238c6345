"""Clearing away what no view shows, so that a plain glob gives the same rows as the views."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import PurePosixPath

from stepmine.schemas.errors import StorageError
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import (
    RECORD_WRITE_SECONDS,
    VOID,
    Attempt,
    commit,
    read_attempts,
    read_rows,
    record_path,
    superseded,
)
from stepmine.store.workspace import Workspace


def sweep(workspace: Workspace, round: int) -> None:
    """Delete a round's superseded and uncommitted files. Safe beside writers and other sweeps."""
    while lost := superseded(attempts := read_attempts(workspace, round)):
        for attempt in attempts:
            if attempt.name in lost:
                _drop_problems(workspace, attempt, lost[attempt.name])
    _delete_uncommitted(workspace, round, {attempt.name for attempt in attempts})


def retire(workspace: Workspace, attempt: Attempt) -> None:
    """Take an attempt out of the views, then delete its files."""
    workspace.delete([record_path(attempt.round, attempt.name), *map(attempt.path, attempt.files)])


def _drop_problems(workspace: Workspace, attempt: Attempt, lost: set[str]) -> None:
    if len(lost) < len(attempt.problems):
        try:
            kept = {table: read_rows(workspace, attempt, table, lost) for table in attempt.files}
        except StorageError:
            if workspace.exists(record_path(attempt.round, attempt.name)):
                raise
            return  # Another sweep got there first.
        commit(workspace, attempt.round, kept, regrade=attempt.regrade, origin=attempt.origin)
    retire(workspace, attempt)


def _delete_uncommitted(workspace: Workspace, round: int, committed: set[str]) -> None:
    strays = defaultdict(list)
    for table in RESULT_TABLES:
        for path in workspace.sizes(f"{table}/round={round}"):
            file = PurePosixPath(path)
            if file.suffix == ".parquet" and file.stem not in committed:
                strays[file.stem].append(path)
    for name, paths in strays.items():
        if _void(workspace, record_path(round, name)):
            workspace.delete(paths)


def _void(workspace: Workspace, path: str) -> bool:
    """Make sure that an attempt will never be committed. False if it already is."""
    with suppress(FileExistsError):
        workspace.write_json(path, VOID)
        return True
    if path not in workspace.read_json([path]):
        time.sleep(RECORD_WRITE_SECONDS)  # Cut short for good, or being written right now?
    return bool(workspace.read_json([path]).get(path, VOID) == VOID)
