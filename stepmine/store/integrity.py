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
    read_attempts,
    record_path,
    superseded,
)
from stepmine.store.launches import Launch
from stepmine.store.remains import finished_problems, read_remains, stand_in, unrecorded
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
        files = {a.path(table): (a, table) for a in counting for table in a.files}
        sizes: dict[str, int] = {}
        for folder in set(map(posixpath.dirname, files)):
            sizes |= workspace.sizes(folder)
        to_read = [
            (attempt, table)
            for path, (attempt, table) in files.items()
            if table in verify or sizes.get(path) != attempt.files[table]["bytes"]
        ]
        if verify_files(workspace, to_read):
            return attempts


def verify_files(workspace: Workspace, files: Iterable[tuple[Attempt, str]]) -> bool:
    """Raise if an attempt's table fails its checksum. False if a sweep retired one meanwhile."""

    def verify(file: tuple[Attempt, str]) -> bool:
        attempt, table = file
        try:
            workspace.read_checked(attempt.path(table), attempt.files[table])
        except StorageError:
            path = record_path(attempt.round, attempt.name)
            if "files" in workspace.read_json([path]).get(path, ()):
                raise
            return False
        return True

    with ThreadPoolExecutor(_READERS) as pool:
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
