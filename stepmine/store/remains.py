"""What is left of an attempt whose record is lost or whose files are damaged."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from stepmine.schemas.result_tables import RESULT_TABLES, TREE_TABLES
from stepmine.store.attempts import FOOTER_KEY, VOID, Attempt, data_path, parse_record, record_path
from stepmine.store.manifests import manifest_path
from stepmine.store.workspace import Workspace

_FILE = re.compile(r"\w+/round=(\d+)/([^/]+)\.(?:parquet|json)")


@dataclass(frozen=True)
class Remains:
    round: int
    name: str
    regrade: str
    origin: str
    prompt_tokens: int
    """The total over its problems; 0 if unknown."""
    tables: dict[str, pa.Table]
    """Those whose files are whole."""
    lost: set[str]
    """The other tables that it had."""

    @property
    def has_trees(self) -> bool:
        """Whether all that took a model to make is whole."""
        return "nodes" in self.tables and not self.lost & {"retrievals", "states"}

    @property
    def results(self) -> set[tuple[int, str, str]]:
        """The round, run and problem of each result that it is known to have held."""
        rows = self.tables.get("outcomes") or self.tables.get("nodes")
        pairs = rows.select(["run", "problem_id"]).to_pylist() if rows else []
        return {(self.round, row["run"], row["problem_id"]) for row in pairs}


class Finished:
    """The problems that some attempts have done, and how new their labels are."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._regrades = {
            (attempt.round, attempt.run, problem): attempt.regrade
            for attempt in sorted(attempts, key=lambda attempt: attempt.regrade)
            if attempt.status == "done"
            for problem in attempt.problems
        }

    def __contains__(self, key: tuple[int, str, str]) -> bool:
        return key in self._regrades

    def covers(self, remains: Remains) -> bool:
        """Whether each of its problems is done, with labels no older than its own."""
        return all(
            key in self and self._regrades[key] >= remains.regrade for key in remains.results
        )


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


def read_remains(
    workspace: Workspace, round: int, name: str, record: Attempt | None = None
) -> Remains:
    """Read all of an attempt's files. With no record, the footer of `nodes` stands in for it."""
    record = record or _footer(workspace, round, name)
    files = record.files if record else {}
    tables: dict[str, pa.Table] = {}
    for table, schema in RESULT_TABLES.items():
        rows = workspace.whole_table(data_path(table, round, name), files.get(table, {}))
        with suppress(ValueError, pa.ArrowException):  # Its column names or types are damaged.
            tables |= {table: rows.cast(schema)} if rows is not None else {}
    expected = files.keys() or _tables_of_run(workspace, round, tables.get("nodes"))
    return Remains(
        round=round,
        name=name,
        regrade=record.regrade if record else "",
        origin=record.origin if record else name,
        prompt_tokens=record.totals["prompt_tokens"] if record else 0,
        tables=tables,
        lost=set(expected) - tables.keys(),
    )


def _footer(workspace: Workspace, round: int, name: str) -> Attempt | None:
    """None if `nodes` is not whole, or is from a release that wrote no such footer."""
    if nodes := workspace.whole_table(data_path("nodes", round, name)):
        with suppress(KeyError, TypeError, ValueError):
            footer = json.loads(nodes.schema.metadata[FOOTER_KEY])
            return parse_record(record_path(round, name), footer)
    return None


def _tables_of_run(workspace: Workspace, round: int, nodes: pa.Table | None) -> set[str]:
    """The tables that go with some trees, by their run's manifest."""
    path = manifest_path(round, nodes["run"][0].as_py()) if nodes else ""
    manifest = workspace.read_json([path] if path else []).get(path, {})
    tables = set(TREE_TABLES)
    if manifest.get("selection"):
        tables |= {"ballots", "choices", "curves"}
    if manifest.get("index"):
        tables.add("retrievals")
    if manifest.get("run", "").startswith("drafts-"):
        tables.add("states")
    return tables
