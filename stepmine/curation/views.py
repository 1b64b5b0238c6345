"""A DuckDB connection on which a workspace's committed files are views."""

import glob
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from stepmine.curation.listed_files import ListedFiles
from stepmine.schemas.errors import REPAIR_HINT, StorageError
from stepmine.schemas.keys import ROUND
from stepmine.schemas.problem_tables import PROBLEM_TABLES
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.index import Entry
from stepmine.store.integrity import notice_lost_commits, sound_entries
from stepmine.store.leases import Lease
from stepmine.store.problem_store import verified_snapshot
from stepmine.store.upgrades import UPGRADED_COLUMNS, is_outdated
from stepmine.store.workspace import Workspace, unique_name

Connection = duckdb.DuckDBPyConnection

RESULTS = {name: schema.insert(0, ROUND) for name, schema in RESULT_TABLES.items()}
"""The result tables' columns, as their views have them."""

_QUERY_ERRORS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_FILE_GONE = re.compile("No files found|No such file|FileNotFoundError")
_FILE_FAULT = re.compile(r"[0-9a-f]{8}\.parquet|TProtocolException|ZSTD Decompression")


def quote(text: str) -> str:
    """Text as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


def sql_type(kind: pa.DataType) -> str:
    """DuckDB's name for the type of one of our columns."""
    if pa.types.is_list(kind):
        return f"{sql_type(kind.value_type)}[]"
    names = {"string": "varchar", "int32": "integer", "int64": "bigint", "bool": "boolean"}
    return names.get(str(kind), str(kind))


@contextmanager
def named_errors() -> Iterator[None]:
    """Turn DuckDB's failure to read a workspace file into an error with a remedy."""
    try:
        yield
    except (duckdb.Error, OSError) as error:
        if isinstance(error, _QUERY_ERRORS) or not _FILE_FAULT.search(str(error)):
            raise
        cause = str(error).splitlines()[0]
        hint = REPAIR_HINT
        if _FILE_GONE.search(cause):
            hint = f"Another command may have just replaced it: start again. If it is lost: {hint}"
        raise StorageError(f"A file cannot be read: {cause}\n{hint}") from error


@contextmanager
def batches(
    connection: Connection, relation: duckdb.DuckDBPyRelation, rows: int
) -> Iterator[pa.RecordBatchReader]:
    """A query's rows as a stream. The query stops when the block ends, be it by Ctrl-C.

    DuckDB's own reader sees no signal until its next batch is ready, so a thread waits on that.
    """
    with relation.to_arrow_reader(rows) as reader, ThreadPoolExecutor(1) as thread:

        def read() -> Iterator[pa.RecordBatch]:
            while (batch := thread.submit(next, reader, None).result()) is not None:
                yield batch

        try:
            yield pa.RecordBatchReader.from_batches(reader.schema, read())
        finally:
            connection.interrupt()


@named_errors()
def open_problems(workspace: Workspace, verify: Collection[str] = ()) -> Connection:
    """A connection with the views `problems` and `rejects`. `verify` is as in `open_tables`."""
    connection = _connect(PROBLEM_TABLES)
    if not workspace.is_local:
        connection.register_filesystem(workspace.fs)
    _fill_problems(connection, workspace, verify)
    return connection


@named_errors()
def open_tables(
    workspace: Workspace,
    round: int | None = None,
    up_to: int | None = None,
    verify: Collection[str] = (),
    add_views: Callable[[Connection, Collection[str]], None] = lambda *_: None,
) -> Connection:
    """A connection with a view of every table, as committed at this moment, of one round or all.

    `up_to` leaves out later rounds. DuckDB tests no checksum, so whoever makes training data names
    the tables that it reads in `verify`. Their files are then checked, and a lost commit raises.

    DuckDB opens a file of each table when it creates a view. So `add_views` is called while all
    are still empty, with the names of those that will have files. After that a query opens the
    files of the tables that it names, and no others.
    """
    connection = _connect(PROBLEM_TABLES | RESULTS)
    files = ListedFiles(workspace.fs)
    connection.register_filesystem(files)
    lease = Lease(workspace, files)  # DuckDB lets go of a file system when it closes.
    notice_lost_commits(workspace, round, strict=bool(verify))
    entries = sound_entries(workspace, round, verify)
    entries = [entry for entry in entries if up_to is None or entry.round <= up_to]
    lease.narrow(entry.name for entry in entries)
    files.add({workspace.uri(e.path(t)): e.files[t]["bytes"] for e in entries for t in e.files})
    add_views(connection, {table for entry in entries for table in entry.files})
    _fill_problems(connection, workspace, verify)
    _fill_results(connection, workspace, entries)
    return connection


def _connect(tables: Mapping[str, pa.Schema]) -> Connection:
    """With an empty view for each table, whose query `_fill` can replace."""
    # DuckDB makes this folder if it must spill, and removes it. Its default is `./.tmp`.
    spill = os.path.join(tempfile.gettempdir(), f"stepmine-spill-{unique_name()}")
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": spill}
    )
    connection.execute("SET enable_progress_bar = false")
    connection.execute("CREATE SCHEMA internal")  # `SHOW TABLES` does not list what is in it.
    for table, schema in tables.items():
        _fill(connection, table, f"FROM {_empty(schema)}")
        connection.execute(f"CREATE VIEW {table} AS FROM query(internal.{table}_query())")
    return connection


def _fill(connection: Connection, table: str, query: str) -> None:
    connection.execute(f"CREATE OR REPLACE MACRO internal.{table}_query() AS {quote(query)}")


def _fill_problems(connection: Connection, workspace: Workspace, verify: Collection[str]) -> None:
    snapshot = verified_snapshot(workspace, PROBLEM_TABLES.keys() & verify)
    for table, schema in PROBLEM_TABLES.items():
        if files := snapshot.files[table]:  # Those of an earlier release lack the newer columns.
            rows = _scan(workspace, files, by_name=True)
            _fill(connection, table, f"FROM {_empty(schema)} UNION ALL BY NAME FROM {rows}")


def _fill_results(connection: Connection, workspace: Workspace, entries: Sequence[Entry]) -> None:
    if lost := [{"attempt": e.name, "problem_id": key} for e in entries for key in e.lost]:
        connection.from_arrow(pa.Table.from_pylist(lost)).create("internal.superseded")
    for table in RESULT_TABLES:
        groups: dict[tuple[int, bool, bool], list[Entry]] = defaultdict(list)
        for entry in entries:
            if table in entry.files:
                is_old = is_outdated(table, entry.totals)
                groups[entry.round, is_old, bool(entry.lost)].append(entry)
        if selects := [_select(workspace, table, groups[key]) for key in sorted(groups)]:
            _fill(connection, table, " UNION ALL ".join(selects))


def _select(workspace: Workspace, table: str, attempts: Sequence[Entry]) -> str:
    files = _scan(workspace, (attempt.path(table) for attempt in attempts))
    upgrade = UPGRADED_COLUMNS if is_outdated(table, attempts[0].totals) else ""
    select = f"SELECT {attempts[0].round:d} AS round, f.* {upgrade} FROM {files} f"
    if not attempts[0].lost:
        return select
    return (
        f"{select} ANTI JOIN internal.superseded s "
        "ON s.problem_id = f.problem_id AND s.attempt = parse_filename(f.filename, true)"
    )


def _scan(workspace: Workspace, paths: Iterable[str], by_name: bool = False) -> str:
    # Hive detection is off because the workspace's own path may hold a `key=value`.
    listed = ", ".join(quote(glob.escape(workspace.uri(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false, union_by_name = {by_name})"


def _empty(schema: pa.Schema) -> str:
    # Plain SQL, because handing Arrow data to DuckDB loads pandas, which doubles the time to start.
    nulls = ", ".join(f'NULL::{sql_type(field.type)} AS "{field.name}"' for field in schema)
    return f"(SELECT {nulls} WHERE false)"
