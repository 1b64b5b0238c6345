"""Running a query, and sending its rows to standard output or to a file."""

import csv
import sys
from collections.abc import Iterator
from typing import IO, Any

import duckdb
import pyarrow as pa
from rich.console import Console

from stepmine.cli import sql_table, terminal
from stepmine.curation.catalog import query_errors
from stepmine.curation.json_values import simple, with_plain_types
from stepmine.curation.sinks import write_json, write_parquet
from stepmine.curation.staging import staged_file
from stepmine.curation.views import Connection, batches
from stepmine.schemas.inert import csv_cell

_BATCH_ROWS = 8192


def answer(
    connection: Connection, query: str, format: str, max_rows: int, out: str | None = None
) -> None:
    """Run the statements, and write the rows of the last, if it has any."""
    with query_errors():
        relation = connection.sql(without_final_semicolon(query))
        if relation is None:
            return
        if format not in ("table", "csv"):
            relation = relation.project("*")  # DuckDB numbers any columns that share a name.
        if format != "parquet":
            relation = with_plain_types(relation)
        with batches(connection, relation, _BATCH_ROWS) as result:
            if out is None:
                _write(result, format, sys.stdout, max_rows)
                return
            with staged_file(out) as path:
                if format == "parquet":
                    write_parquet(result, result.schema, path)
                else:
                    with path.open("w", encoding="utf-8", newline="") as file:
                        _write(result, format, file, max_rows=0)
    terminal.err.print(terminal.plain(f"Wrote {out}"), style="dim")


def without_final_semicolon(query: str) -> str:
    """DuckDB cannot build on a query that has a comment after its semicolon."""
    code = [start for start, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    text = query.encode()
    return text[: code[-1]].decode() if code and text[code[-1] :].startswith(b";") else query


def _write(result: pa.RecordBatchReader, format: str, file: IO[str], max_rows: int) -> None:
    names, rows = result.schema.names, _rows(result)
    if format == "csv":
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(csv_cell, names))
        writer.writerows(map(csv_cell, row) for row in rows)
    elif format == "table":
        width = None if file.isatty() else 120
        console = Console(file=file, width=width, markup=False, highlight=False, soft_wrap=True)
        sql_table.show(names, rows, console, max_rows)
    else:
        records = (dict(zip(names, row, strict=True)) for row in rows)
        write_json(records, file, as_array=format == "json")


def _rows(result: pa.RecordBatchReader) -> Iterator[list[Any]]:
    """Each row, as Python's own values."""
    for batch in result:
        columns = [column.to_pylist(maps_as_pydicts="lossy") for column in batch.columns]
        yield from (simple(row, finite=False) for row in zip(*columns, strict=True))
