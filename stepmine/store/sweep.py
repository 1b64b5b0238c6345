"""Clearing away what no view shows, so that a plain glob gives the same rows as the views."""

from stepmine.schemas.errors import StorageError
from stepmine.store.attempts import (
    Attempt,
    commit_draft,
    read_attempts,
    read_parts,
    record_path,
    superseded,
)
from stepmine.store.copies import Copied
from stepmine.store.index import write_index
from stepmine.store.integrity import verify_files
from stepmine.store.leases import in_use
from stepmine.store.parts import Draft
from stepmine.store.recovery import restore_records
from stepmine.store.workspace import Workspace


def sweep(workspace: Workspace, round: int) -> None:
    """Adopt a round's uncommitted trees, and move what no view shows to the trash.

    Safe beside readers, writers and other sweeps. What a reader has open waits for a later sweep.
    """
    drop_superseded(workspace, round)
    if restore_records(workspace, round):
        drop_superseded(workspace, round)
    write_index(workspace, round)


def retire(workspace: Workspace, attempt: Attempt, is_rewritten: bool = False) -> None:
    """Take an attempt out of the views, then move its files to the trash.

    They are deleted instead if the caller has just committed every one of its trees anew.
    """
    paths = [record_path(attempt.round, attempt.name), *map(attempt.path, attempt.files)]
    if is_rewritten:
        workspace.delete(paths)
    else:
        workspace.discard(paths)


def drop_superseded(workspace: Workspace, round: int) -> None:
    while True:
        attempts = read_attempts(workspace, round)
        lost, notes = superseded(attempts), Copied.all(workspace, round)
        free = lost.keys() - in_use(workspace, lost) if lost else set()
        losers = [attempt for attempt in attempts if attempt.name in free]
        # A whole tree must not give way to a damaged one.
        contested = {key for a in losers if a.status == "done" for key in lost[a.name]}
        winners = [
            attempt
            for attempt in attempts
            if contested.intersection(attempt.problems) - lost.get(attempt.name, set())
        ]
        if not verify_files(workspace, [(a, table) for a in winners for table in a.files]):
            continue
        replaced = {each.name for each in losers if len(lost[each.name]) == len(each.problems)}
        for note in notes:
            note.delete(workspace, replaced)
        copied = replaced & {name for note in notes for name in note.attempts}
        for attempt in (losers := [each for each in losers if each.name not in copied]):
            _drop_problems(workspace, attempt, lost[attempt.name])
        if not losers:
            return


def _drop_problems(workspace: Workspace, attempt: Attempt, lost: set[str]) -> None:
    if len(lost) < len(attempt.problems):
        try:
            kept = Draft(read_parts(workspace, attempt, lost))
        except StorageError:
            if workspace.exists(record_path(attempt.round, attempt.name)):
                raise
            return  # Another sweep got there first.
        commit_draft(workspace, attempt.round, kept, regrade=attempt.regrade, origin=attempt.origin)
        if in_use(workspace, [attempt.name]):
            return
    retire(workspace, attempt)
