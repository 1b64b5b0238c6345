"""Data files, written a batch at a time."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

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
    start, between, end = ("[\n", ",\n", "\n]\n") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w", encoding="ascii", newline="") as file:

        def write(rows: pa.Table) -> None:
            file.write(between if file.tell() else start)
            file.write(between.join(map(_encode, rows.to_pylist())))

        yield write
        file.write(end)


def _encode(row: dict[str, object]) -> str:
    try:
        return _ENCODER.encode(row)
    except ValueError:  # NaN or infinity, which is too rare to look for in every row.
        return _ENCODER.encode(simple(row))
