"""Open a problem file of any format as a stream of rows. Its content tells the format."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.problems import json_rows, table_rows, workbooks
from stepmine.problems.charset import detect_encoding
from stepmine.problems.headers import Header
from stepmine.problems.keyed_rows import is_keyed, read_keyed
from stepmine.problems.nested_rows import unnest
from stepmine.problems.rows import (
    MAX_NESTING,
    MAX_ROW_CHARS,
    Row,
    UnreadableFile,
    to_json,
    too_long,
)
from stepmine.problems.sources import Source
from stepmine.problems.text import READ_ERRORS, open_bytes, open_text
from stepmine.schemas.errors import UsageError

_HEAD_CHARS = 1 << 18
_DAMAGE = (*READ_ERRORS, pa.ArrowException)


@dataclass(frozen=True)
class OpenFile:
    format: str
    """For the user to read, such as `CSV with semicolons (Windows-1252, header in row 3)`."""
    path: Path
    """Where it lies on a local disk."""
    rows: Iterator[Row]
    header: Header | None = None
    """Of a table of text, or of a sheet."""
    warnings: tuple[str, ...] = ()


@contextmanager
def open_rows(
    source: Source,
    expected_columns: Collection[str],
    encoding: str | None = None,
    columns: Sequence[str] = (),
) -> Iterator[OpenFile]:
    """Read a file. `expected_columns` are the column keys by which a header row is known.

    With `columns`, a table has no header row, and these are its names.
    """
    with read_errors(source), source.fetched() as path:
        with open_bytes(path) as raw:
            magic = raw.read(4)
        if magic == b"\xd0\xcf\x11\xe0":
            raise UnreadableFile(
                "it is an old or encrypted workbook. Save it as .xlsx with no password, or as CSV."
            )
        if magic == b"PK\x03\x04":
            with workbooks.open_sheet(path, source.sheet, expected_columns, columns) as sheet:
                shown = _describe("Excel", [sheet.place, *sheet.header.remarks])
                yield OpenFile(shown, path, sheet.rows, sheet.header, sheet.warnings)
        elif source.sheet:
            raise UnreadableFile("it is no workbook, so it has no sheets. Drop --sheet.")
        elif magic == b"PAR1":
            yield OpenFile("Parquet", path, unnest(_parquet_rows(path), expected_columns))
        else:
            encoding = encoding or detect_encoding(path)
            with open_text(path, encoding) as file:
                head = file.read(_HEAD_CHARS).lstrip("\ufeff")
            with open_text(path, encoding) as file:
                yield _text_rows(
                    path, file, head, source.suffix, encoding, expected_columns, columns
                )


@contextmanager
def read_errors(source: Source) -> Iterator[None]:
    """Turn a fault of the file, met in the block, into a UsageError that names the file."""
    try:
        yield
    except UnreadableFile as error:
        raise UsageError(f"Cannot import {source.name}: {error}") from error
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise UsageError(f"Cannot read {source.name}: {cause}.") from error


def _text_rows(
    path: Path,
    file: IO[str],
    head: str,
    suffix: str,
    encoding: str,
    expected: Collection[str],
    columns: Sequence[str],
) -> OpenFile:
    start = head.lstrip()
    if not start:
        raise UnreadableFile("it is empty. Check that it was saved or downloaded whole.")
    if len(re.findall("[\0-\6]", start[:1024])) > 2:
        raise UnreadableFile("it is not text. Save it as JSON Lines, JSON, CSV, TSV or Parquet.")
    if start.startswith("version https://git-lfs"):
        raise UnreadableFile("it is a Git LFS pointer. Fetch the data with `git lfs pull`.")
    if start[:20].lower().startswith(("<!doctype", "<html")):
        raise UnreadableFile("it is a web page. Give the address of the raw file.")
    kind = json_rows.json_kind(start, suffix)
    notes = [] if encoding == "UTF-8" else [encoding]
    if kind and suffix not in ("jsonl", "ndjson") and is_keyed(start, expected):
        return OpenFile(
            _describe("JSON", [*notes, "keyed by id"]), path, unnest(read_keyed(file), expected)
        )
    if kind:
        read = json_rows.read_lines if kind == "JSON Lines" else json_rows.read_document
        return OpenFile(_describe(kind, notes), path, unnest(read(file), expected))
    header = table_rows.find_header(head, expected, columns)
    shown = _describe(table_rows.DELIMITERS[header.delimiter], [*notes, *header.remarks])
    return OpenFile(shown, path, table_rows.read_table(file, header), header)


def _describe(kind: str, notes: list[str]) -> str:
    return f"{kind} ({', '.join(notes)})" if notes else kind


def _parquet_rows(path: Path) -> Iterator[Row]:
    with open_bytes(path) as file:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        _check_nesting(parquet.schema_arrow)
        batches = map(_with_plain_columns, parquet.iter_batches(batch_size=512, use_threads=False))
        for number, cells in enumerate((row for rows in batches for row in rows.to_pylist()), 1):
            raw = to_json(cells)
            yield too_long(number, raw) if len(raw) > MAX_ROW_CHARS else Row(number, raw, cells)


def _check_nesting(schema: pa.Schema) -> None:
    level = schema.types
    for _ in range(MAX_NESTING - 1):
        level = [kind.field(index).type for kind in level for index in range(kind.num_fields)]
    if any(kind.num_fields for kind in level):
        raise UnreadableFile(
            f"a column nests more than {MAX_NESTING} levels deep. Drop that column."
        )


def _with_plain_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    for index, column in enumerate(batch.columns):
        if column.type == pa.float32():  # Widened directly, 0.1 would become 0.10000000149.
            column = column.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_timestamp(column.type):  # Nanoseconds do not fit a datetime.
            column = column.cast(pa.string())
        batch = batch.set_column(index, batch.schema.names[index], column)
    return batch
