"""Noticing damaged files, and naming them."""

import zlib
from collections.abc import Iterator, Sequence

from stepmine.schemas.errors import REPAIR_HINT, StorageError
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import Attempt, read_attempts, record_path
from stepmine.store.workspace import Workspace


def sound_attempts(workspace: Workspace, round: int | None = None) -> list[Attempt]:
    """The committed attempts, after a check that each file is there and has its recorded size."""
    while True:
        attempts = read_attempts(workspace, round)
        attempt, fault = next(_size_faults(workspace, attempts), (None, ""))
        if attempt is None:
            return attempts
        if workspace.exists(record_path(attempt.round, attempt.name)):  # Else a sweep retired it.
            raise StorageError(f"{fault} {REPAIR_HINT}")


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


def damaged_files(workspace: Workspace, attempt: Attempt) -> list[str]:
    """The attempt's files that are missing or fail their checksum. This reads every byte."""

    def is_whole(table: str) -> bool:
        if not workspace.exists(attempt.path(table)):
            return False
        with workspace.reader(attempt.path(table)) as file:
            return zlib.crc32(file.read()) == attempt.files[table]["crc32"]

    return [attempt.path(table) for table in attempt.files if not is_whole(table)]
