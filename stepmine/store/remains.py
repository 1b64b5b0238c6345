"""What is left of an attempt whose record is lost or whose files are damaged."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from stepmine.schemas.result_tables import NOTE_TABLES, RESULT_TABLES, TREE_TABLES
from stepmine.store.attempts import (
    FOOTER_KEY,
    VOID,
    Attempt,
    Header,
    current,
    parse_record,
    record_path,
)
from stepmine.store.manifests import find_manifest
from stepmine.store.moves import moving_attempts
from stepmine.store.parts import PartedFile, Tables, parts_of
from stepmine.store.workspace import Damaged, Workspace

_FILE = re.compile(r"\w+/round=(\d+)/([^/]+)\.(?:parquet|json)")

ResultKey = tuple[int, str, str]
"""A round, a run and a problem."""


@dataclass(frozen=True)
class Remains:
    attempt: Attempt
    files: dict[str, PartedFile]
    """Those that are whole, by table."""

    @property
    def lost(self) -> set[str]:
        """The other tables that it had."""
        return self.attempt.files.keys() - self.files.keys()

    @property
    def has_trees(self) -> bool:
        """Whether all that took a model to make is whole."""
        if self.lost & {"retrievals", "states", *NOTE_TABLES}:
            return False
        return bool(self.results) if self.attempt.holds_notes else "nodes" in self.files

    @cached_property
    def results(self) -> set[ResultKey]:
        """Each result that it is known to have held."""
        for table in filter(self.files.__contains__, ("outcomes", "nodes", *NOTE_TABLES)):
            keys = ["run", "problem_id"]
            if rows := self.files[table].columns(keys).group_by(keys).aggregate([]).to_pylist():
                return {(self.attempt.round, row["run"], row["problem_id"]) for row in rows}
        return set()

    def parts(self) -> Iterator[Tables]:
        for part in parts_of(self.files):
            yield {table: current(self.attempt, table, rows) for table, rows in part.items()}

    def is_covered_by(self, finished: Mapping[ResultKey, str]) -> bool:
        """Whether each of its problems is done, with labels no older than its own."""
        return all(
            key in finished and finished[key] >= self.attempt.regrade for key in self.results
        )


def finished_problems(attempts: Iterable[Attempt]) -> dict[ResultKey, str]:
    """Each problem that is done, with its newest regrade."""
    return {
        (attempt.round, attempt.run, problem): attempt.regrade
        for attempt in sorted(attempts, key=lambda attempt: attempt.regrade)
        if attempt.status == "done"
        for problem in attempt.problems
    }


def unrecorded(
    workspace: Workspace, round: int | None, tables: Iterable[str] = RESULT_TABLES
) -> set[tuple[int, str]]:
    """The round and name of each attempt with files, and a record that is missing, empty or void.

    A writer that is alive looks the same for a moment, since its files come before its record.
    """

    def listed(folder: str) -> dict[tuple[int, str], int]:
        sizes = workspace.sizes(folder if round is None else f"{folder}/round={round}")
        found = filter(None, map(_FILE.fullmatch, sizes))
        return {(int(match[1]), match[2]): sizes[match[0]] for match in found}

    names = {name for table in tables for name in listed(table)}
    records, void_size = listed("commits"), 2 * len(json.dumps(VOID))
    lost = {name for name in names if records.get(name, 0) <= void_size}
    moving = moving_attempts(workspace) if lost else set()
    return {(its_round, name) for its_round, name in lost if name not in moving}


def read_remains(workspace: Workspace, attempt: Attempt) -> Remains:
    files = {table: _whole(workspace, attempt, table) for table in RESULT_TABLES}
    return Remains(attempt, {table: file for table, file in files.items() if file})


def _whole(workspace: Workspace, attempt: Header, table: str) -> PartedFile | None:
    """None if the file is missing or damaged. Where no checksum is known, Parquet's own tell."""
    try:
        data = workspace.read_checked(attempt.path(table), attempt.files.get(table, {}))
    except Damaged:
        return None
    with suppress(OSError, ValueError, pa.ArrowException):
        for rows in (file := PartedFile(data)):
            rows.cast(RESULT_TABLES[table])  # Its column names or types may be damaged.
        return file
    return None


def stand_in(workspace: Workspace, round: int, name: str) -> Attempt:
    """In place of a lost record, its copy in the footer of `nodes`.

    The first release wrote no such footer. Then only the tables are known, by the run's manifest.
    """
    bare = Attempt(name, round, "", "done", "", origin=name, files={}, totals={}, problems=[])
    manifest = None
    if nodes := _whole(workspace, bare, "nodes"):
        with suppress(KeyError, TypeError, ValueError):
            footer = json.loads(nodes.footer[FOOTER_KEY])
            if record := parse_record(record_path(round, name), footer):
                return record
        with suppress(IndexError):
            manifest = find_manifest(workspace, round, nodes.columns(["run"])["run"][0].as_py())
    tables = [*TREE_TABLES]
    if manifest:
        tables += ["ballots", "choices", "curves"] if manifest.get("selection") else []
        tables += ["retrievals"] if manifest.get("index") else []
        tables += ["states"] if manifest["kind"] == "drafts" else []
    return replace(bare, files={table: {} for table in tables})
