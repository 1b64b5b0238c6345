"""Data files, written a batch at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.curation.json_values import simple

Sink = Callable[[pa.Table], None]

# ASCII, since some readers take U+2028 and U+0085 for the end of a line.
_ENCODER = json.JSONEncoder(default=simple, allow_nan=False)


def open_sink(path: Path) -> AbstractContextManager[Sink]:
    """A writer of Parquet, JSON Lines or one JSON array, by the path's suffix."""
    return _parquet(path) if path.suffix == ".parquet" else _json(path)


@contextmanager
def _parquet(path: Path) -> Iterator[Sink]:
    writer = None
    with ExitStack() as stack:

        def write(rows: pa.Table) -> None:
            nonlocal writer
            writer = writer or stack.enter_context(
                pq.ParquetWriter(path, rows.schema, compression="zstd")
            )
            writer.write_table(rows)

        yield write


@contextmanager
def _json(path: Path) -> Iterator[Sink]:
    with (
        path.open("w", encoding="ascii", newline="") as file,
        json_writer(file, as_array=path.suffix == ".json") as write,
    ):
        yield lambda rows: write(rows.to_pylist())


@contextmanager
def json_writer(file: IO[str], *, as_array: bool) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Write rows as JSON Lines or as one array. An error before the first row writes nothing."""
    is_empty = True

    def write(rows: Iterable[Any]) -> None:
        nonlocal is_empty
        for line in map(_encode, rows):
            file.write(("[\n" if is_empty else ",\n") + line if as_array else line + "\n")
            is_empty = False

    yield write
    if as_array:
        file.write("[]\n" if is_empty else "\n]\n")


def _encode(row: dict[str, object]) -> str:
    try:
        return _ENCODER.encode(row)
    except ValueError:  # NaN or infinity, which is too rare to look for in every row.
        return _ENCODER.encode(simple(row))
