"""The files that hold a workspace's problems, and the numbered snapshots that commit them.

An import writes new files, then creates the next snapshot, which lists every live file. Creation
is exclusive, so of two imports that began from one snapshot only one commits. A data file's name
starts with the number of the snapshot it was written for: once that number is taken, a file that
the newest snapshot does not list can never be committed, and goes to the trash.

Until then a marker says that the file is pending. A whole file with neither a marker nor a snapshot
shows that its snapshot was lost.
"""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from stepmine.schemas.errors import REPAIR_HINT, StorageError
from stepmine.schemas.problem_tables import IMPORT_TABLES
from stepmine.store.locks import locked
from stepmine.store.workspace import Checksum, Damaged, Workspace, checksum, json_crc32, unique_name

_COMMITS = "commits/imports"
_SNAPSHOT = re.compile(rf"{_COMMITS}/(\d+)\.json")
_DATA_FILE = re.compile(r"\w+/\d{8}-[0-9a-f-]+\.parquet")
_ROW_GROUP_ROWS = 4096


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, dict[str, int]]
    """For each table, its live files in the order written, with their sizes in bytes."""
    crc32: dict[str, int]
    """By file. The first release recorded none."""
    number: int
    next_number: int
    unlisted: list[str]
    """The data files that are neither live nor pending."""

    def checksum(self, path: str) -> Checksum:
        size = {"bytes": self.files[table_of(path)][path]}
        return size | ({"crc32": self.crc32[path]} if path in self.crc32 else {})


def snapshot_path(number: int) -> str:
    return f"{_COMMITS}/{number:08d}.json"


def table_of(path: str) -> str:
    return path.partition("/")[0]


def number_of(path: str) -> int:
    """The snapshot that a data file was written for."""
    return int(path.partition("/")[2][:8])


def latest_snapshot(workspace: Workspace) -> Snapshot:
    """The newest snapshot. Raises if an import has committed files that it does not list."""
    snapshot = newest_whole_snapshot(workspace)
    for path in snapshot.unlisted:
        # No import ever replaces a file of held-out questions.
        is_replaced = number_of(path) <= snapshot.number and table_of(path) != "held_out"
        if not is_replaced and workspace.whole_table(path) is not None:
            lost = workspace.uri(snapshot_path(number_of(path)))
            raise StorageError(
                f"{lost} is missing, damaged or out of date: the newest whole snapshot of the "
                f"imports does not list {path}. {REPAIR_HINT}"
            )
    return snapshot


def verified_snapshot(workspace: Workspace, tables: Collection[str] = IMPORT_TABLES) -> Snapshot:
    """The newest snapshot, after every byte of some tables' files has passed its checksum."""
    while True:
        snapshot = latest_snapshot(workspace)
        try:
            for path in (path for table in tables for path in snapshot.files[table]):
                read = workspace.read_checked if path in snapshot.crc32 else workspace.checked_table
                read(path, snapshot.checksum(path))
        except Damaged:
            # Unless an import has just replaced the file.
            if not workspace.exists(snapshot_path(snapshot.next_number)):
                raise
        else:
            return snapshot


def newest_whole_snapshot(workspace: Workspace) -> Snapshot:
    """One that was cut short only uses up its number."""
    # In this order, each file of a running import is seen with its marker or its snapshot.
    data_files, commits = _data_files(workspace), workspace.sizes(_COMMITS)
    numbers = sorted(int(match[1]) for match in map(_SNAPSHOT.fullmatch, commits) if match)
    number = 0
    record: dict[str, Any] = {"files": {table: {} for table in IMPORT_TABLES}}
    for candidate in reversed(numbers):
        if whole := _read_snapshot(workspace, snapshot_path(candidate)):
            number, record = candidate, whole
            break
    files = record["files"]
    unlisted = [
        path
        for path in data_files
        if path not in files[table_of(path)] and _marker(path) not in commits
    ]
    return Snapshot(files, record.get("crc32", {}), number, max(numbers, default=0) + 1, unlisted)


def _read_snapshot(workspace: Workspace, path: str) -> Any:
    """None if it is damaged. The first release's snapshots have no checksum of their own."""
    record = workspace.read_json([path]).get(path, {})
    with suppress(AttributeError, KeyError, TypeError):
        seal = record.pop("record_crc32", None)
        if seal in (None, json_crc32(record)) and record["files"].keys() >= IMPORT_TABLES.keys():
            return record
    return None


def _data_files(workspace: Workspace) -> list[str]:
    paths = (path for table in IMPORT_TABLES for path in workspace.sizes(table))
    return list(filter(_DATA_FILE.fullmatch, paths))


def _marker(path: str) -> str:
    return f"{_COMMITS}/{path.partition('/')[2]}.pending"


def import_lock(workspace: Workspace) -> AbstractContextManager[object]:
    """Make imports into a local workspace take turns.

    An object store shows a snapshot whole or not at all. A local disk also shows one that is still
    being written, which another import would mistake for the remains of a killed one.
    """
    return locked(Path(workspace.uri(f"{_COMMITS}.lock"))) if workspace.is_local else nullcontext()


class Transaction:
    """Changes to the newest snapshot. No reader sees any of them before `commit`."""

    def __init__(self, workspace: Workspace, base: Snapshot | None = None) -> None:
        """`base` stands in for a newest snapshot that was lost, and is committed even unchanged."""
        self.workspace = workspace
        self.base = base or verified_snapshot(workspace)
        self._is_restored = base is not None
        self._files = {table: dict(files) for table, files in self.base.files.items()}
        self._crc32 = dict(self.base.crc32)

    def add(self, table: str, rows: pa.Table) -> None:
        if rows.num_rows:
            path = f"{table}/{self.base.next_number:08d}-{unique_name()}.parquet"
            with self.workspace.writer(_marker(path)):
                pass
            written = self.workspace.write_table(path, rows, row_group_size=_ROW_GROUP_ROWS)
            self._files[table][path], self._crc32[path] = written["bytes"], written["crc32"]

    def adopt(self, path: str) -> None:
        """List a file that is already there, before the files listed so far."""
        table, found = table_of(path), checksum(self.workspace.read_checked(path, {}))
        self._files[table] = {path: found["bytes"]} | self._files[table]
        self._crc32[path] = found["crc32"]

    def remove(self, table: str, path: str) -> None:
        del self._files[table][path]
        self._crc32.pop(path, None)

    def is_overtaken(self) -> bool:
        """Whether another import has committed since this one began."""
        return self.workspace.exists(snapshot_path(self.base.next_number))

    def commit(self) -> None:
        """Publish the changes. Superseded files and those of killed imports go to the trash.

        Raises FileExistsError if another import committed first.
        """
        number = self.base.next_number
        settled = [path for path in _data_files(self.workspace) if number_of(path) <= number]
        dead = [path for path in settled if path not in self._files[table_of(path)]]
        if dead or self._is_restored or self._files != self.base.files:
            record = {"files": self._files, "crc32": self._crc32}
            sealed = record | {"record_crc32": json_crc32(record)}
            self.workspace.write_json(snapshot_path(number), sealed)
            self.workspace.discard(dead)
        markers = self.workspace.sizes(_COMMITS).keys() & map(_marker, settled)
        self.workspace.delete(sorted(markers))
