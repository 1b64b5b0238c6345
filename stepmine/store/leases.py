"""Keeping the files that a reader has open from being cleared away.

A reader takes a lease before it reads the commit records, and then says which attempts it will
read. Whoever replaces an attempt commits the new one before it looks at the leases. So either the
reader sees the new attempt, or the old one is seen to be in use.
"""

import logging
import time
import weakref
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Self

from stepmine.schemas.errors import StorageError
from stepmine.store.owners import has_ended, this_process
from stepmine.store.workspace import Workspace, made_at, unique_name

log = logging.getLogger(__name__)

_FOLDER = "readers"
_OWNER, _ATTEMPTS = "owner", "attempts"
_LONGEST_SECONDS = 24 * 3600
_OPENING_SECONDS = 600


class Lease:
    """Lasts as long as `holder` does, or as its block. A reader that may not write goes without."""

    def __init__(self, workspace: Workspace, holder: object = None) -> None:
        self._workspace, self._name = workspace, unique_name()
        self._release = weakref.finalize(
            self if holder is None else holder, _release, workspace, self._name, this_process()
        )
        if not self._write(_OWNER, this_process()):
            self._release.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release()

    def narrow(self, attempts: Iterable[str]) -> None:
        """From now on it covers these attempts alone."""
        if self._release.alive:
            self._write(_ATTEMPTS, list(attempts))

    def _write(self, what: str, value: object) -> bool:
        try:
            self._workspace.write_json(_path(self._name, what), value)
        except (StorageError, FileExistsError) as error:
            log.debug("%s", error)
            return False
        return True


def in_use(workspace: Workspace, attempts: Collection[str]) -> set[str]:
    """Those of some attempts that a reader may have open. Leases that have run out are removed."""
    paths = list(workspace.sizes(_FOLDER))
    files, used = workspace.read_json(paths), set[str]()
    for name in {path.removeprefix(f"{_FOLDER}/").partition(".")[0] for path in paths}:
        owner, held = (files.get(_path(name, what)) for what in (_OWNER, _ATTEMPTS))
        try:
            age = time.time() - made_at(name)
        except ValueError:
            continue  # It is no file of ours.
        limit = _OPENING_SECONDS if held is None else _LONGEST_SECONDS
        if age > limit or (owner and has_ended(owner)):
            _release(workspace, name, this_process())
        elif owner:  # With none, it has been released, or has yet to read the records.
            used.update(attempts if held is None else held)
    return used.intersection(attempts)


def _release(workspace: Workspace, name: str, process: object) -> None:
    if process == this_process():  # A forked child's copy is not the lease.
        with suppress(StorageError, RuntimeError):  # Or an object store's client has shut down.
            workspace.delete([_path(name, _OWNER), _path(name, _ATTEMPTS)])


def _path(name: str, what: str) -> str:
    return f"{_FOLDER}/{name}.{what}.json"
