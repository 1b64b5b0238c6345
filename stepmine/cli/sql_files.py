"""Query results as CSV, JSON or JSON Lines, written as they arrive."""

import csv
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from stepmine.cli import terminal
from stepmine.curation.json_values import simple
from stepmine.curation.sinks import json_writer

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")


def rows(result: pa.RecordBatchReader) -> Iterator[list[Any]]:
    """Each row, as Python's own values."""
    for batch in result:
        columns = [column.to_pylist(maps_as_pydicts="lossy") for column in batch.columns]
        yield from (simple(row, finite=False) for row in zip(*columns, strict=True))


def distinct_names(result: pa.RecordBatchReader) -> list[str]:
    """Column names for formats that need each to differ, as after `SELECT *` over a join."""
    names: list[str] = []
    for name in result.schema.names:
        while name in names:
            name += "_1"
        names.append(name)
    return names


def write_csv(result: pa.RecordBatchReader, file: IO[str]) -> None:
    """CSV that is safe to open: no cell is a formula, and none holds a control character."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, result.schema.names))
    writer.writerows(map(_cell, row) for row in rows(result))


def write_json(result: pa.RecordBatchReader, file: IO[str], *, as_array: bool) -> None:
    names = distinct_names(result)
    with json_writer(file, as_array=as_array) as write:
        write(dict(zip(names, row, strict=True)) for row in rows(result))


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else terminal.plain(json.dumps(value, ensure_ascii=False))
    text = terminal.plain(value)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
