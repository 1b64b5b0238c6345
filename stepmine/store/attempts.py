"""Result files, and the commit records that make them visible.

An attempt writes uniquely named files, then creates one record that lists them. Whoever wants to
remove uncommitted files first takes the record's name with a void record, so that a writer which is
still alive cannot commit files that are gone.

`nodes` is written last of the files, with the rest of the record in its footer. So a killed writer
leaves either no tree or all of its rows, and a lost record can be written again.
"""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stepmine.schemas.columns import FORMAT_VERSION
from stepmine.schemas.errors import REPAIR_HINT, StorageError
from stepmine.schemas.records import Rows
from stepmine.schemas.result_tables import NOTE_TABLES, RESULT_TABLES
from stepmine.store.moves import moving_attempts
from stepmine.store.parts import Draft, PartedFile, Tables, parts_of
from stepmine.store.upgrades import upgraded
from stepmine.store.workspace import Workspace, checksum, json_crc32, unique_name

VOID = {"void": True}
FOOTER_KEY = b"stepmine_attempt"
_SEAL = "record_crc32"
RECORD = re.compile(r"commits/round=(?P<round>\d+)/(?P<name>[0-9a-f-]+)\.json$")
RECORD_WRITE_SECONDS = 1.0
"""How long to wait before a record that does not parse is taken for dead, not half written."""


@dataclass(frozen=True)
class Header:
    """All of a commit record but its list of problems, which have the same status."""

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

    @property
    def holds_notes(self) -> bool:
        """Whether it holds no trees, but notes on those of another run."""
        return "trajectories" not in self.files and bool(self.files.keys() & NOTE_TABLES)

    @property
    def bytes(self) -> int:
        return sum(file["bytes"] for file in self.files.values())

    def path(self, table: str) -> str:
        return data_path(table, self.round, self.name)


@dataclass(frozen=True)
class Attempt(Header):
    """A commit record."""

    problems: list[str]
    format: int = FORMAT_VERSION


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
    return commit_draft(workspace, round, Draft([tables]), regrade=regrade, origin=origin)


def commit_draft(
    workspace: Workspace, round: int, draft: Draft, *, regrade: str = "", origin: str = ""
) -> Attempt:
    contents = {table: draft.encoded(table) for table in draft.tables if table != "nodes"}
    while True:
        name = unique_name()
        attempt = Attempt(
            name=name,
            round=round,
            run=draft.run,
            status=draft.status,
            regrade=regrade,
            origin=origin or name,
            files={table: checksum(data) for table, data in contents.items() if table != "nodes"},
            totals=dict(draft.totals),
            problems=draft.problems,
        )
        if "nodes" in draft.tables:
            contents["nodes"] = draft.encoded("nodes", {FOOTER_KEY: json.dumps(_sealed(attempt))})
            attempt.files["nodes"] = checksum(contents["nodes"])
        if _write(workspace, attempt, contents):
            return attempt
        workspace.delete([attempt.path(table) for table in contents])


def _write(workspace: Workspace, attempt: Attempt, contents: Mapping[str, bytes]) -> bool:
    """False if a sweep took the writer for dead, and has voided its record."""
    for table, data in contents.items():
        with workspace.writer(attempt.path(table)) as file:
            file.write(data)
    path, record = record_path(attempt.round, attempt.name), _sealed(attempt)
    # An object store's client may resend a write that went through, and meet its own record.
    with suppress(FileExistsError):
        workspace.write_json(path, record)
    # A write that stalls succeeds even if its file was taken away meanwhile.
    return bool(workspace.read_json([path]).get(path) == record)


def _sealed(attempt: Attempt) -> dict[str, Any]:
    """The record with its own checksum, in a place where every release allows another key."""
    record = asdict(attempt)
    record["files"]["outcomes"][_SEAL] = json_crc32(record)
    return record


def parse_record(path: str, record: Any) -> Attempt | None:
    """None if it is void or damaged. The first release's records have no checksum of their own."""
    with suppress(AttributeError, KeyError, TypeError):
        seal = record["files"]["outcomes"].pop(_SEAL, None)
        attempt = Attempt(**record)
        is_sound = seal is None or seal == json_crc32(record)
        if is_sound and path == record_path(attempt.round, attempt.name):
            return attempt
    return None


def read_attempts(workspace: Workspace, round: int | None = None) -> list[Attempt]:
    """Every committed attempt, of one round or of all, oldest first."""
    for pause in (0, RECORD_WRITE_SECONDS):
        time.sleep(pause)
        attempts, unreadable = read_records(workspace, round)
        # An empty record is also what a kill leaves, or a writer that has stalled.
        if not (damaged := [record_path(*key) for key, size in unreadable.items() if size]):
            return attempts
    raise StorageError(f"{workspace.uri(damaged[0])} is damaged. {REPAIR_HINT}")


def read_records(
    workspace: Workspace, round: int | None
) -> tuple[list[Attempt], dict[tuple[int, str], int]]:
    """The attempts; and by round and name, the size of each record that is damaged or empty."""
    for tries in count(1):
        sizes = record_sizes(workspace, round)
        records = workspace.read_json(list(sizes))
        # If a sweep took a record away meanwhile, this listing may lack the one that replaced it.
        if all(path in records or workspace.exists(path) for path in sizes):
            break
        if tries == 20:
            raise StorageError(f"{workspace.uri('commits')} keeps changing. Try again in a moment.")
    attempts, unreadable = [], {}
    for match in filter(None, map(RECORD.match, sizes)):
        record = records.get(path := match[0])
        if attempt := parse_record(path, record):
            attempts.append(attempt)
        elif record != VOID:
            unreadable[int(match["round"]), match["name"]] = sizes[path]
    return attempts, unreadable


def record_sizes(workspace: Workspace, round: int | None) -> dict[str, int]:
    folder = "commits" if round is None else f"commits/round={round}"
    moving, sizes = moving_attempts(workspace), workspace.sizes(folder)
    records = filter(None, map(RECORD.match, sizes))
    return {each[0]: sizes[each[0]] for each in records if each["name"] not in moving}


def superseded(attempts: Iterable[Attempt]) -> dict[str, set[str]]:
    """For each attempt that has any, the problems for which another attempt counts instead.

    Per run and problem the newest regrade counts, then `done` over `failed`, then the first.
    """
    # A rewrite goes before its source. Otherwise two sweeps could each retire one of the two.
    ordered = sorted(attempts, key=lambda each: each.name, reverse=True)
    ordered.sort(key=lambda each: (each.status != "done", each.origin, len(each.problems)))
    ordered.sort(key=lambda each: each.regrade, reverse=True)
    seen: dict[tuple[int, str], set[str]] = defaultdict(set)
    lost = {}
    for attempt in ordered:
        taken = seen[attempt.round, attempt.run]
        if overlap := taken.intersection(attempt.problems):
            lost[attempt.name] = overlap
        taken.update(attempt.problems)
    return lost


def read_parts(
    workspace: Workspace, attempt: Header, without: Iterable[str] = ()
) -> Iterator[Tables]:
    """An attempt's parts, less the rows of some problems. Checksums are tested at once."""
    files = {
        table: PartedFile(workspace.read_checked(attempt.path(table), expected))
        for table, expected in attempt.files.items()
    }
    dropped = pa.array(list(without), pa.string())

    def kept(table: str, rows: pa.Table) -> pa.Table:
        if dropped:
            rows = rows.filter(pc.invert(pc.is_in(rows["problem_id"], dropped)))
        return current(attempt, table, rows)

    parts = ({table: kept(table, rows) for table, rows in part.items()} for part in parts_of(files))
    return (part for part in parts if part["outcomes"])


def current(attempt: Header, table: str, rows: pa.Table) -> pa.Table:
    """An attempt's rows as this release would have written them."""
    return upgraded(table, rows.cast(RESULT_TABLES[table]), attempt.totals)
