"""Data files, written as their rows arrive."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.curation.json_values import simple

# ASCII, since some readers take U+2028 and U+0085 for the end of a line.
_ENCODER = json.JSONEncoder(default=simple, allow_nan=False)


def write_parquet(
    parts: Iterable[pa.Table | pa.RecordBatch], schema: pa.Schema, path: Path
) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for part in parts:
            writer.write(part)


def write_json(rows: Iterable[dict[str, Any]], file: IO[str], *, as_array: bool) -> None:
    """Write JSON Lines, or one array. An error before the first row writes nothing."""
    is_empty = True
    for line in map(_encode, rows):
        file.write(("[\n" if is_empty else ",\n") + line if as_array else line + "\n")
        is_empty = False
    if as_array:
        file.write("[]\n" if is_empty else "\n]\n")


def _encode(row: dict[str, object]) -> str:
    try:
        return _ENCODER.encode(row)
    except ValueError:  # NaN or infinity, which is too rare to look for in every row.
        return _ENCODER.encode(simple(row))
