"""Clearing away what no view shows, so that a plain glob gives the same rows as the views."""

from stepmine.schemas.errors import StorageError
from stepmine.store.attempts import (
    Attempt,
    commit,
    read_attempts,
    read_rows,
    record_path,
    superseded,
)
from stepmine.store.integrity import verify_files
from stepmine.store.recovery import restore_records
from stepmine.store.workspace import Workspace


def sweep(workspace: Workspace, round: int) -> None:
    """Adopt a round's uncommitted trees, and move what no view shows to the trash.

    Safe beside writers and other sweeps.
    """
    _drop_superseded(workspace, round)
    if restore_records(workspace, round):
        _drop_superseded(workspace, round)


def retire(workspace: Workspace, attempt: Attempt, is_rewritten: bool = False) -> None:
    """Take an attempt out of the views, then move its files to the trash.

    They are deleted instead if the caller has just committed every one of its trees anew.
    """
    paths = [record_path(attempt.round, attempt.name), *map(attempt.path, attempt.files)]
    if is_rewritten:
        workspace.delete(paths)
    else:
        workspace.discard(paths)


def _drop_superseded(workspace: Workspace, round: int) -> None:
    while lost := superseded(attempts := read_attempts(workspace, round)):
        losers = [attempt for attempt in attempts if attempt.name in lost]
        # A whole tree must not give way to a damaged one.
        contested = {key for a in losers if a.status == "done" for key in lost[a.name]}
        winners = [
            attempt
            for attempt in attempts
            if contested.intersection(attempt.problems) - lost.get(attempt.name, set())
        ]
        if verify_files(workspace, [(a, table) for a in winners for table in a.files]):
            for attempt in losers:
                _drop_problems(workspace, attempt, lost[attempt.name])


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
