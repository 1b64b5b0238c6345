"""Adopting the files that no sound record lists, and clearing away those of no use."""

import time
from contextlib import suppress

from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import (
    RECORD_WRITE_SECONDS,
    VOID,
    Attempt,
    commit_draft,
    parse_record,
    read_records,
    record_path,
)
from stepmine.store.integrity import verify_files
from stepmine.store.parts import Draft
from stepmine.store.remains import finished_problems, read_remains, stand_in, unrecorded
from stepmine.store.workspace import Workspace


def restore_records(workspace: Workspace, round: int | None = None) -> list[str]:
    """Commit anew each set of whole files whose record is lost, and return the lost records.

    Trees that lack some of their other tables stay where they are, to be rebuilt with a grader.
    All else goes to the trash. This is safe beside writers: at worst their rows are committed
    twice, and one commit supersedes the other.
    """
    if not (names := orphans(workspace, round)):
        return []
    time.sleep(RECORD_WRITE_SECONDS)
    names &= orphans(workspace, round)
    attempts, unreadable = read_records(workspace, round)
    finished, lost = finished_problems(attempts), []
    for key in sorted(names):
        old = stand_in(workspace, *key)
        remains = read_remains(workspace, old)
        is_wanted = remains.has_trees and not remains.is_covered_by(finished)
        if is_wanted or key in unreadable:
            lost.append(record_path(*key))
        if is_wanted and remains.lost:
            continue
        if is_wanted:
            draft = Draft(remains.parts())
            commit_draft(workspace, old.round, draft, regrade=old.regrade, origin=old.origin)
        elif remains.has_trees:  # A whole tree must not give way to a damaged one.
            problems = {problem for _, _, problem in remains.results}
            rivals = [a for a in attempts if a.round == old.round and problems & {*a.problems}]
            verify_files(workspace, [(a, "nodes") for a in rivals if "nodes" in a.files])
        discard_orphan(workspace, old, with_record=key in unreadable)
    return lost


def orphans(workspace: Workspace, round: int | None) -> set[tuple[int, str]]:
    """The round and name of each attempt that has files with no record, or a damaged record."""
    return unrecorded(workspace, round) | read_records(workspace, round)[1].keys()


def discard_orphan(workspace: Workspace, attempt: Attempt, *, with_record: bool) -> None:
    """Move an attempt to the trash, unless its writer has committed it after all.

    A void record takes its name first, so that a writer which is alive writes its files again.
    `with_record` removes an unreadable record to make way. Only a caller that has read the files
    since that record appeared may ask for it.
    """
    path = record_path(attempt.round, attempt.name)
    if with_record:
        record = workspace.read_json([path]).get(path)
        if record != VOID and not parse_record(path, record):
            workspace.discard([path])
    with suppress(FileExistsError):
        workspace.write_json(path, VOID)
    if workspace.read_json([path]).get(path) == VOID:
        workspace.discard([attempt.path(table) for table in RESULT_TABLES])
