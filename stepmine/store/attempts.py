"""Result files, and the commit records that make them visible.

An attempt writes uniquely named files, then creates one record that lists them. Whoever wants to
delete uncommitted files first takes the record's name with a void record, so that a writer which is
still alive cannot commit files that are gone.
"""

import re
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from stepmine.schemas.columns import FORMAT_VERSION
from stepmine.schemas.errors import REPAIR_HINT, StorageError
from stepmine.schemas.records import Rows
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.totals import totals
from stepmine.store.workspace import Workspace, parquet_bytes, unique_name

Tables = Mapping[str, pa.Table]

VOID = {"void": True}
RECORD = re.compile(r"commits/round=(?P<round>\d+)/(?P<name>[0-9a-f-]+)\.json$")
RECORD_WRITE_SECONDS = 1.0
"""How long to wait before a record that does not parse is taken for dead, not half written."""


@dataclass(frozen=True)
class Attempt:
    """A commit record. All of its problems have the same status."""

    name: str
    round: int
    run: str
    status: str
    regrade: str
    """When the regrade that wrote it began, as a name that sorts by time; else empty."""
    origin: str
    """The attempt whose place in time it takes: its own name, unless it is a rewrite."""
    files: dict[str, dict[str, int]]
    """For each table, the `bytes` and `crc32` of its file."""
    totals: dict[str, int]
    problems: list[str]
    format: int = FORMAT_VERSION

    def path(self, table: str) -> str:
        return data_path(table, self.round, self.name)


def data_path(table: str, round: int, name: str) -> str:
    return f"{table}/round={round}/{name}.parquet"


def record_path(round: int, name: str) -> str:
    return f"commits/round={round}/{name}.json"


def to_tables(rows: Rows) -> Tables:
    return {name: pa.Table.from_pylist(rows[name], RESULT_TABLES[name]) for name in rows}


def concatenate(parts: Iterable[Tables]) -> Tables:
    grouped = defaultdict(list)
    for part in parts:
        for name, table in part.items():
            grouped[name].append(table)
    return {name: pa.concat_tables(tables).combine_chunks() for name, tables in grouped.items()}


def commit(
    workspace: Workspace, round: int, tables: Tables, *, regrade: str = "", origin: str = ""
) -> Attempt:
    """Publish the rows of some problems of one run, all of them or none."""
    outcomes = tables["outcomes"]
    contents = {table: parquet_bytes(rows) for table, rows in tables.items()}
    while True:
        name = unique_name()
        attempt = Attempt(
            name=name,
            round=round,
            run=outcomes["run"][0].as_py(),
            status=outcomes["status"][0].as_py(),
            regrade=regrade,
            origin=origin or name,
            files={
                table: {"bytes": len(data), "crc32": zlib.crc32(data)}
                for table, data in contents.items()
            },
            totals=totals(tables),
            problems=outcomes["problem_id"].to_pylist(),
        )
        try:
            _write(workspace, attempt, contents)
        except FileExistsError:  # Voided by a sweep that took it for a dead worker's.
            workspace.delete([attempt.path(table) for table in contents])
        else:
            return attempt


def _write(workspace: Workspace, attempt: Attempt, contents: Mapping[str, bytes]) -> None:
    for table, data in contents.items():
        with workspace.writer(attempt.path(table)) as file:
            file.write(data)
    path, record = record_path(attempt.round, attempt.name), asdict(attempt)
    try:
        workspace.write_json(path, record)
    except FileExistsError:
        # An object store's client may resend a write that went through, and meet its own record.
        if workspace.read_json([path]).get(path) != record:
            raise


def read_attempts(workspace: Workspace, round: int | None = None) -> list[Attempt]:
    """Every committed attempt, of one round or of all, oldest first."""
    for pause in (0, RECORD_WRITE_SECONDS):
        time.sleep(pause)
        attempts, unreadable = read_records(workspace, round)
        # An empty record is what a kill leaves, and commits nothing.
        if not (damaged := [path for path, size in unreadable.items() if size]):
            return attempts
    raise StorageError(f"{workspace.uri(damaged[0])} is damaged. {REPAIR_HINT}")


def read_records(workspace: Workspace, round: int | None) -> tuple[list[Attempt], dict[str, int]]:
    """The attempts, and the size of each record that is neither an attempt nor void."""
    folder = "commits" if round is None else f"commits/round={round}"
    for tries in count(1):
        sizes = {path: size for path, size in workspace.sizes(folder).items() if RECORD.match(path)}
        records = workspace.read_json(list(sizes))
        # If a sweep took a record away meanwhile, this listing may lack the one that replaced it.
        if all(path in records or workspace.exists(path) for path in sizes):
            break
        if tries == 20:
            raise StorageError(f"{workspace.uri(folder)} keeps changing. Try again in a moment.")
    attempts = []
    for path, record in records.items():
        with suppress(TypeError):
            attempts += [] if record == VOID else [Attempt(**record)]
            del sizes[path]
    return attempts, sizes


def superseded(attempts: Iterable[Attempt]) -> dict[str, set[str]]:
    """For each attempt that has any, the problems for which another attempt counts instead.

    Per run and problem the newest regrade counts, then `done` over `failed`, then the first.
    """
    # A rewrite goes before its source. Otherwise two sweeps could each retire one of the two.
    ordered = sorted(
        attempts, key=lambda a: (a.status != "done", a.origin, len(a.problems), a.name)
    )
    ordered.sort(key=lambda each: each.regrade, reverse=True)
    seen: dict[tuple[int, str], set[str]] = defaultdict(set)
    lost = {}
    for attempt in ordered:
        taken = seen[attempt.round, attempt.run]
        if overlap := taken.intersection(attempt.problems):
            lost[attempt.name] = overlap
        taken.update(attempt.problems)
    return lost


def read_rows(
    workspace: Workspace, attempt: Attempt, table: str, without: Iterable[str] = ()
) -> pa.Table:
    """One table of an attempt, less the rows of some problems."""
    rows = workspace.read_table(attempt.path(table))
    dropped = pc.is_in(rows["problem_id"], pa.array(list(without), pa.string()))
    return rows.filter(pc.invert(dropped)).cast(RESULT_TABLES[table])
