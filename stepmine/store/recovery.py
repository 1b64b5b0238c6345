"""Adopting the files that no sound record lists, and clearing away those of no use."""

import time
from contextlib import suppress

from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import (
    RECORD_WRITE_SECONDS,
    VOID,
    commit,
    data_path,
    parse_record,
    read_records,
    record_path,
)
from stepmine.store.integrity import verify_attempts
from stepmine.store.remains import Finished, read_remains, unrecorded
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
    finished, lost = Finished(attempts), []
    for its_round, name in sorted(names):
        remains = read_remains(workspace, its_round, name)
        is_wanted = remains.has_trees and not finished.covers(remains)
        if remains.has_trees and not is_wanted:  # A whole tree must not give way to a damaged one.
            problems = {problem for _, _, problem in remains.results}
            rivals = [a for a in attempts if a.round == its_round and problems & {*a.problems}]
            verify_attempts(workspace, rivals, ["nodes"])
        if is_wanted or (its_round, name) in unreadable:
            lost.append(record_path(its_round, name))
        if is_wanted and remains.lost:
            continue
        if is_wanted:
            commit(
                workspace, its_round, remains.tables, regrade=remains.regrade, origin=remains.origin
            )
        discard_orphan(workspace, its_round, name, with_record=(its_round, name) in unreadable)
    return lost


def orphans(workspace: Workspace, round: int | None) -> set[tuple[int, str]]:
    """The round and name of each attempt that has files with no record, or a damaged record."""
    return unrecorded(workspace, round) | read_records(workspace, round)[1].keys()


def discard_orphan(workspace: Workspace, round: int, name: str, *, with_record: bool) -> None:
    """Move an attempt to the trash, unless its writer has committed it after all.

    A void record takes its name first, so that a writer which is alive writes its files again.
    `with_record` removes an unreadable record to make way. Only a caller that has read the files
    since that record appeared may ask for it.
    """
    path = record_path(round, name)
    if with_record:
        record = workspace.read_json([path]).get(path)
        if record != VOID and not parse_record(path, record):
            workspace.discard([path])
    with suppress(FileExistsError):
        workspace.write_json(path, VOID)
    if workspace.read_json([path]).get(path) == VOID:
        workspace.discard([data_path(table, round, name) for table in RESULT_TABLES])
