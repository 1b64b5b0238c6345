"""Data files, written a batch at a time."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

Sink = Callable[[pa.Table], None]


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
    # ASCII, since some readers take U+2028 and U+0085 for the end of a line.
    encode = json.JSONEncoder(default=_fallback).encode
    with path.open("w", encoding="ascii", newline="") as file:

        def write(rows: pa.Table) -> None:
            file.write(between if file.tell() else start)
            file.write(between.join(map(encode, rows.to_pylist())))

        yield write
        file.write(end)


def _fallback(value: object) -> object:
    if isinstance(value, Decimal):  # As DuckDB's sums of integers are.
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return str(value)
