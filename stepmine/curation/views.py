"""A DuckDB connection on which a workspace's committed files are views."""

import glob
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from stepmine.schemas.errors import REPAIR_HINT, StorageError
from stepmine.schemas.problem_tables import PROBLEM_TABLES
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import Attempt, superseded
from stepmine.store.integrity import notice_lost_commits, sound_attempts
from stepmine.store.problem_store import verified_snapshot
from stepmine.store.upgrades import UPGRADED_COLUMNS, is_outdated
from stepmine.store.workspace import Workspace, unique_name

Connection = duckdb.DuckDBPyConnection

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
    snapshot = verified_snapshot(workspace, PROBLEM_TABLES.keys() & verify)
    # DuckDB makes this folder if it must spill, and removes it. Its default is `./.tmp`.
    spill = os.path.join(tempfile.gettempdir(), f"stepmine-spill-{unique_name()}")
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": spill}
    )
    connection.execute("SET enable_progress_bar = false")
    connection.execute("CREATE SCHEMA internal")  # `SHOW TABLES` does not list what is in it.
    if not workspace.is_local:
        connection.register_filesystem(workspace.fs)
    for table, schema in PROBLEM_TABLES.items():
        files = snapshot.files[table]
        # The files of an earlier release lack the newer columns.
        sources = [_empty(schema), *([_scan(workspace, files, by_name=True)] if files else [])]
        rows = " UNION ALL BY NAME ".join(f"SELECT * FROM {source}" for source in sources)
        connection.execute(f"CREATE VIEW {table} AS {rows}")
    return connection


@named_errors()
def open_tables(
    workspace: Workspace,
    round: int | None = None,
    up_to: int | None = None,
    verify: Collection[str] = (),
) -> Connection:
    """A connection with a view of every table, as committed at this moment, of one round or all.

    `up_to` leaves out later rounds. DuckDB tests no checksum, so whoever makes training data names
    the tables that it reads in `verify`. Their files are then checked, and a lost commit raises.
    """
    connection = open_problems(workspace, verify)
    notice_lost_commits(workspace, round, strict=bool(verify))
    attempts = sound_attempts(workspace, round, verify)
    attempts = [attempt for attempt in attempts if up_to is None or attempt.round <= up_to]
    lost = superseded(attempts)
    if lost:
        rows = [{"attempt": name, "problem_id": key} for name in lost for key in lost[name]]
        connection.from_arrow(pa.Table.from_pylist(rows)).create("internal.superseded")

    for table, schema in RESULT_TABLES.items():
        groups: dict[tuple[int, bool, bool], list[Attempt]] = defaultdict(list)
        for attempt in attempts:
            if table in attempt.files and len(lost.get(attempt.name, ())) < len(attempt.problems):
                is_old = is_outdated(table, attempt.totals)
                groups[attempt.round, is_old, attempt.name in lost].append(attempt)
        selects = [
            _select(workspace, table, members, filtered)
            for (_, _, filtered), members in sorted(groups.items())
        ] or [f"SELECT 0 AS round, * FROM {_empty(schema)}"]
        connection.execute(f"CREATE VIEW {table} AS {' UNION ALL '.join(selects)}")
    return connection


def _select(workspace: Workspace, table: str, attempts: Sequence[Attempt], filtered: bool) -> str:
    files = _scan(workspace, (attempt.path(table) for attempt in attempts))
    upgrade = UPGRADED_COLUMNS if is_outdated(table, attempts[0].totals) else ""
    select = f"SELECT {attempts[0].round:d} AS round, f.* {upgrade} FROM {files} f"
    if not filtered:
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
