"""Candidates kept on a local disk, so that memory stays flat however large the files are."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from stepmine.problems.candidates import Candidate
from stepmine.schemas.errors import StorageError

_TYPES = {"row": pa.int64(), "answers": pa.list_(pa.string()), "synthetic": pa.bool_()}
_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Candidate._fields])
_BATCH_CHARS = 8_000_000
_BATCH_ROWS = 8192


class CandidateBuffer:
    """Write with `add`, then `close`, then read any number of times."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        self._writer = pa.ipc.new_stream(self._path, _SCHEMA, options=options)
        self._pending: list[Candidate] = []
        self._chars = 0

    def add(self, candidate: Candidate) -> None:
        self._pending.append(candidate)
        self._chars += len(candidate.raw)
        if self._chars >= _BATCH_CHARS or len(self._pending) >= _BATCH_ROWS:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def batches(self) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(self._path) as file:
            yield from pa.ipc.open_stream(file)

    def rows(self, *columns: str) -> Iterator[tuple[Any, ...]]:
        """Tuples of some columns, in the order added."""
        fields = [_SCHEMA.get_field_index(name) for name in columns]
        with pa.OSFile(self._path) as file:
            options = pa.ipc.IpcReadOptions(included_fields=fields)
            for batch in pa.ipc.open_stream(file, options=options):
                yield from tuples(batch, *columns)

    def _flush(self) -> None:
        if self._pending:
            columns = list(zip(*self._pending, strict=True))
            try:
                self._writer.write_batch(pa.record_batch(columns, schema=_SCHEMA))
            except OSError as error:
                raise StorageError(
                    f"Cannot write {self._path}: {error}. Set TMPDIR to a folder with more room."
                ) from error
        self._pending, self._chars = [], 0


def tuples(rows: pa.Table | pa.RecordBatch, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Some columns of a table, row by row, as Python values."""
    return zip(*(rows[name].to_pylist() for name in columns), strict=True)
