"""Query results as CSV, JSON or JSON Lines, written as they arrive."""

import csv
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from stepmine.cli import terminal
from stepmine.curation.json_values import simple

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")


def rows(result: pa.RecordBatchReader, *, finite: bool = False) -> Iterator[list[Any]]:
    """Each row, as Python's own values. With `finite`, NaN and infinity become None."""
    for batch in result:
        columns = [column.to_pylist(maps_as_pydicts="lossy") for column in batch.columns]
        yield from (simple(row, finite=finite) for row in zip(*columns, strict=True))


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


def write_json(result: pa.RecordBatchReader, file: IO[str]) -> None:
    """One array of objects. Nothing is written if the query fails before its first row."""
    count = 0
    for count, line in enumerate(_objects(result), 1):
        file.write(("[\n" if count == 1 else ",\n") + line)
    file.write("\n]\n" if count else "[]\n")


def write_jsonl(result: pa.RecordBatchReader, file: IO[str]) -> None:
    file.writelines(line + "\n" for line in _objects(result))


def _objects(result: pa.RecordBatchReader) -> Iterator[str]:
    names = distinct_names(result)
    return (json.dumps(dict(zip(names, row, strict=True))) for row in rows(result, finite=True))


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else terminal.plain(json.dumps(value, ensure_ascii=False))
    text = terminal.plain(value)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
