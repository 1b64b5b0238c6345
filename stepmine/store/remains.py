"""What is left of an attempt whose record is lost or whose files are damaged."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from stepmine.schemas.result_tables import NOTE_TABLES, RESULT_TABLES, TREE_TABLES
from stepmine.store.attempts import FOOTER_KEY, VOID, Attempt, data_path, parse_record, record_path
from stepmine.store.manifests import find_manifest
from stepmine.store.upgrades import upgraded
from stepmine.store.workspace import Workspace

_FILE = re.compile(r"\w+/round=(\d+)/([^/]+)\.(?:parquet|json)")

ResultKey = tuple[int, str, str]
"""A round, a run and a problem."""


@dataclass(frozen=True)
class Remains:
    attempt: Attempt
    tables: dict[str, pa.Table]
    """Those whose files are whole."""

    @property
    def lost(self) -> set[str]:
        """The other tables that it had."""
        return self.attempt.files.keys() - self.tables.keys()

    @property
    def has_trees(self) -> bool:
        """Whether all that took a model to make is whole."""
        if self.lost & {"retrievals", "states", *NOTE_TABLES}:
            return False
        return bool(self.results) if self.attempt.holds_notes else "nodes" in self.tables

    @property
    def results(self) -> set[ResultKey]:
        """Each result that it is known to have held."""
        rows = next(filter(None, map(self.tables.get, ("outcomes", "nodes", *NOTE_TABLES))), None)
        pairs = rows.select(["run", "problem_id"]).to_pylist() if rows else []
        return {(self.attempt.round, row["run"], row["problem_id"]) for row in pairs}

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
    return {name for name in names if records.get(name, 0) <= void_size}


def read_remains(workspace: Workspace, attempt: Attempt) -> Remains:
    tables: dict[str, pa.Table] = {}
    for table, schema in RESULT_TABLES.items():
        rows = workspace.whole_table(attempt.path(table), attempt.files.get(table))
        with suppress(ValueError, pa.ArrowException):  # Its column names or types are damaged.
            if rows is not None:
                tables[table] = upgraded(table, rows.cast(schema), attempt.totals)
    return Remains(attempt, tables)


def stand_in(workspace: Workspace, round: int, name: str) -> Attempt:
    """In place of a lost record, its copy in the footer of `nodes`.

    The first release wrote no such footer. Then only the tables are known, by the run's manifest.
    """
    manifest = None
    if nodes := workspace.whole_table(data_path("nodes", round, name)):
        with suppress(KeyError, TypeError, ValueError):
            footer = json.loads(nodes.schema.metadata[FOOTER_KEY])
            if record := parse_record(record_path(round, name), footer):
                return record
        with suppress(KeyError):  # Its column names are damaged.
            manifest = find_manifest(workspace, round, nodes["run"][0].as_py())
    tables = [*TREE_TABLES]
    if manifest:
        tables += ["ballots", "choices", "curves"] if manifest.get("selection") else []
        tables += ["retrievals"] if manifest.get("index") else []
        tables += ["states"] if manifest["kind"] == "drafts" else []
    files: dict[str, dict[str, int]] = {table: {} for table in tables}
    return Attempt(
        name,
        round,
        run="",
        status="done",
        regrade="",
        origin=name,
        files=files,
        totals={},
        problems=[],
    )
