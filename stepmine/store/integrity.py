"""Noticing damaged files and lost commits, and naming them."""

import logging
import posixpath
import time
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from stepmine.schemas.errors import StorageError
from stepmine.store.attempts import (
    RECORD_WRITE_SECONDS,
    Attempt,
    Header,
    read_attempts,
    record_path,
)
from stepmine.store.index import Entry, read_entries
from stepmine.store.launches import Launch
from stepmine.store.remains import finished_problems, read_remains, stand_in, unrecorded
from stepmine.store.workspace import REQUESTS_AT_ONCE, Workspace

log = logging.getLogger(__name__)


def sound_attempts(workspace: Workspace, round: int | None = None) -> list[Attempt]:
    """The committed attempts, after a check that each file is there and has its recorded size.

    An attempt that is wholly superseded is not checked, since nothing reads it.
    """
    while True:
        attempts = read_attempts(workspace, round)
        if _are_sound(workspace, Entry.counting(attempts), ()):
            return attempts


def sound_entries(workspace: Workspace, round: int | None, verify: Collection[str]) -> list[Entry]:
    """The attempts that count, checked likewise.

    The files of the tables in `verify` are read, and must match their checksums too. So must
    the commit records then, for which the index otherwise stands in.
    """
    while True:
        if verify:
            entries = Entry.counting(read_attempts(workspace, round))
        else:
            entries = read_entries(workspace, round)
        if _are_sound(workspace, entries, verify):
            return entries


def _are_sound(workspace: Workspace, entries: Iterable[Entry], verify: Collection[str]) -> bool:
    files = {entry.path(table): (entry, table) for entry in entries for table in entry.files}
    sizes: dict[str, int] = {}
    for folder in set(map(posixpath.dirname, files)):
        sizes |= workspace.sizes(folder)
    to_read = [
        (entry, table)
        for path, (entry, table) in files.items()
        if table in verify or sizes.get(path) != entry.files[table]["bytes"]
    ]
    return verify_files(workspace, to_read)


def verify_files(workspace: Workspace, files: Iterable[tuple[Header, str]]) -> bool:
    """Raise if an attempt's table fails its checksum. False if a sweep retired one meanwhile."""

    def verify(file: tuple[Header, str]) -> bool:
        attempt, table = file
        try:
            workspace.verify(attempt.path(table), attempt.files[table])
        except StorageError:
            path = record_path(attempt.round, attempt.name)
            if "files" in workspace.read_json([path]).get(path, ()):
                raise
            return False
        return True

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return all(pool.map(verify, files))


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
    finished, note = finished_problems(read_attempts(workspace, round)), ""
    for key in sorted(names):
        remains = read_remains(workspace, stand_in(workspace, *key))
        if remains.is_covered_by(finished):
            continue
        note = (
            f"{workspace.uri(record_path(*key))} is missing or empty, so the results in its files "
            "are left out. Run `stepmine repair`, which adopts whole trees."
        )
        if not strict:
            break
        if remains.has_trees:
            raise StorageError(note)
    if note:
        log.warning("%s", note)
