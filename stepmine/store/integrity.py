"""Noticing damaged files and lost commits, and naming them."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from stepmine.schemas.errors import REPAIR_HINT, StorageError
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import (
    RECORD_WRITE_SECONDS,
    Attempt,
    read_attempts,
    record_path,
    superseded,
)
from stepmine.store.launches import Launch
from stepmine.store.remains import Finished, read_remains, unrecorded
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)

_READERS = 8


def sound_attempts(
    workspace: Workspace, round: int | None = None, verify: Collection[str] = ()
) -> list[Attempt]:
    """The committed attempts, after a check that each file is there and has its recorded size.

    The files of the tables in `verify` are read, and must match their checksums too. An attempt
    that is wholly superseded is not checked, since nothing reads it.
    """
    while True:
        attempts = read_attempts(workspace, round)
        lost = superseded(attempts)
        counting = [a for a in attempts if len(lost.get(a.name, ())) < len(a.problems)]
        attempt, fault = next(_size_faults(workspace, counting), (None, ""))
        if attempt is None:
            if verify_attempts(workspace, counting, verify):
                return attempts
        elif _is_committed(workspace, attempt):
            raise StorageError(f"{fault} {REPAIR_HINT}")


def verify_attempts(
    workspace: Workspace, attempts: Sequence[Attempt], tables: Collection[str] = RESULT_TABLES
) -> bool:
    """Raise if a file fails its checksum. False if a sweep retired one of them meanwhile."""

    def verify(attempt: Attempt) -> bool:
        try:
            for table in attempt.files.keys() & tables:
                workspace.read_checked(attempt.path(table), attempt.files[table])
        except StorageError:
            if _is_committed(workspace, attempt):
                raise
            return False
        return True

    with ThreadPoolExecutor(_READERS) as pool:
        return all(pool.map(verify, attempts if tables else ()))


def notice_lost_commits(
    workspace: Workspace, round: int | None = None, *, strict: bool = False
) -> None:
    """Warn of results that no view shows, because their record is lost or was never written.

    With `strict`, raise if their trees are whole. Files that a running job may be about to commit
    are passed over.
    """
    names = unrecorded(workspace, round, ("outcomes", "nodes"))
    for launch in Launch.all(workspace) if names else ():
        if launch.run and not launch.is_dead():  # Names sort by time.
            names = {(r, name) for r, name in names if r != launch.run[0] or name < launch.name}
    if not names:
        return
    time.sleep(RECORD_WRITE_SECONDS)
    names &= unrecorded(workspace, round, ("outcomes", "nodes"))
    finished, notes = Finished(read_attempts(workspace, round)), []
    for its_round, name in sorted(names):
        remains = read_remains(workspace, its_round, name)
        if finished.covers(remains):
            continue
        notes.append(
            f"{workspace.uri(record_path(its_round, name))} is missing or empty, so the results "
            "in its files are left out. Run `stepmine repair`, which adopts whole trees."
        )
        if not strict:
            break
        if remains.has_trees:
            raise StorageError(notes[-1])
    if notes:
        log.warning("%s", notes[0])


def _is_committed(workspace: Workspace, attempt: Attempt) -> bool:
    """False if a sweep has retired it since it was listed."""
    path = record_path(attempt.round, attempt.name)
    return "files" in workspace.read_json([path]).get(path, ())


def _size_faults(
    workspace: Workspace, attempts: Sequence[Attempt]
) -> Iterator[tuple[Attempt, str]]:
    sizes: dict[str, int] = {}
    for round in {attempt.round for attempt in attempts}:
        for table in RESULT_TABLES:
            sizes |= workspace.sizes(f"{table}/round={round}")
    for attempt in attempts:
        for table, file in attempt.files.items():
            path = attempt.path(table)
            if path not in sizes:
                yield attempt, f"{workspace.uri(path)} is missing."
            elif sizes[path] != file["bytes"]:
                size = f"it has {sizes[path]:,} bytes, not {file['bytes']:,}"
                yield attempt, f"{workspace.uri(path)} is damaged: {size}."
