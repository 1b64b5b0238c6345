"""Candidates kept on a local disk, so that memory stays flat however large the files are."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from more_itertools import constrained_batches

from stepmine.problems.candidates import Candidate
from stepmine.schemas.errors import StorageError

_TYPES = {"row": pa.int64(), "answers": pa.list_(pa.string()), "synthetic": pa.bool_()}
_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in Candidate._fields])
_BATCH_CHARS = 8_000_000
_BATCH_ROWS = 8192


class CandidateBuffer:
    """Writes candidates to a file, from which they can be read any number of times."""

    def __init__(self, path: Path, candidates: Iterable[Candidate]) -> None:
        self._path = str(path)
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        batches = constrained_batches(
            candidates, _BATCH_CHARS, _BATCH_ROWS, get_len=lambda each: len(each.raw), strict=False
        )
        try:
            with pa.ipc.new_stream(self._path, _SCHEMA, options=options) as writer:
                for batch in batches:
                    writer.write(pa.record_batch(list(zip(*batch, strict=True)), schema=_SCHEMA))
        except OSError as error:
            raise StorageError(
                f"Cannot write {path}: {error}. Set TMPDIR to a folder with more room."
            ) from error

    def batches(self, *columns: str) -> Iterator[pa.RecordBatch]:
        """Some columns, or all, in the order added."""
        options = pa.ipc.IpcReadOptions(included_fields=[*map(_SCHEMA.get_field_index, columns)])
        with pa.OSFile(self._path) as file:
            yield from pa.ipc.open_stream(file, options=options)

    def rows(self, *columns: str) -> Iterator[tuple[Any, ...]]:
        return (row for batch in self.batches(*columns) for row in tuples(batch, *columns))


def tuples(rows: pa.Table | pa.RecordBatch, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Some columns of a table, row by row, as Python values."""
    return zip(*(rows[name].to_pylist() for name in columns), strict=True)
