"""Running a query, and sending its rows to standard output or to a file."""

import sys
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq
from rich.console import Console

from stepmine.cli import sql_files, sql_table, terminal
from stepmine.curation.catalog import query_errors
from stepmine.curation.json_values import with_plain_types
from stepmine.curation.staging import staged_file
from stepmine.curation.views import Connection, batches

_BATCH_ROWS = 8192


def answer(
    connection: Connection, query: str, format: str, max_rows: int, out: str | None = None
) -> None:
    """Run the statements, and write the rows of the last, if it has any."""
    with query_errors():
        relation = connection.sql(query)
        if relation is None:
            return
        if format != "parquet":
            relation = with_plain_types(relation)
        with batches(connection, relation, _BATCH_ROWS) as result:
            if out is None:
                _write(result, format, sys.stdout, max_rows)
                return
            with staged_file(out) as path:
                _save(result, format, path)
    terminal.err.print(terminal.plain(f"Wrote {out}"), style="dim")


def _save(result: pa.RecordBatchReader, format: str, path: Path) -> None:
    if format == "parquet":
        names = sql_files.distinct_names(result)
        schema = pa.schema(zip(names, result.schema.types, strict=True))
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for batch in result:
                writer.write_batch(batch.rename_columns(names))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            _write(result, format, file, max_rows=0)


def _write(result: pa.RecordBatchReader, format: str, file: IO[str], max_rows: int) -> None:
    if format == "csv":
        sql_files.write_csv(result, file)
    elif format == "table":
        width = None if file.isatty() else 120
        console = Console(file=file, width=width, markup=False, highlight=False, soft_wrap=True)
        sql_table.show(result, console, max_rows)
    else:
        sql_files.write_json(result, file, as_array=format == "json")
