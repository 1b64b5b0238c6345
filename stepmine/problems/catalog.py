"""Every problem of a workspace and of an import, in as little memory as deduplication needs."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from stepmine.problems.agreement import Golds
from stepmine.problems.candidate_buffer import tuples
from stepmine.problems.contamination import Matcher
from stepmine.problems.rows import Reason, to_json
from stepmine.schemas.problem_tables import PROBLEMS
from stepmine.store.problem_store import Transaction

_ENTRY_COLUMNS = ("source", "row", "role", "eval_match", "gold_conflict", "gold_settled", "misread")


@dataclass(slots=True)
class Entry:
    """The columns of `problems` that decide what becomes of another row with the same question."""

    golds: Golds
    source: str
    row: int
    role: str
    eval_match: str | None = None
    gold_conflict: str | None = None
    gold_settled: bool = False
    misread: str | None = None
    stored: bool = False
    """Whether an earlier import committed it."""
    met: bool = False
    """Whether this import has already seen the row that it was made from."""

    @property
    def place(self) -> str:
        return f"{self.source} row {self.row}"

    def changeable_columns(self) -> dict[str, Any]:
        return {
            "answer": self.golds[0] if self.golds else None,
            "answers": list(self.golds),
            "role": self.role,
            "eval_match": self.eval_match,
            "gold_conflict": self.gold_conflict,
            "gold_settled": self.gold_settled,
            "misread": self.misread,
        }


class Catalog:
    """Entries by problem id. `save` writes the changes of those whose id is in `touched`."""

    def __init__(self, change: Transaction, newly_held_out: Matcher) -> None:
        self._change = change
        self.entries: dict[str, Entry] = {}
        self.touched: set[str] = set()
        self.changes: Counter[str] = Counter()
        """How many stored problems `save` changed, by column; and `in_doubt`, `newly_misread`."""
        for path in change.base.files["problems"]:
            self._load(path, newly_held_out)

    def save(self) -> list[dict[str, Any]]:
        """Replace the files whose problems changed.

        Returns a reject for each training row whose place an evaluation row has taken.
        """
        displaced: list[dict[str, Any]] = []
        workspace = self._change.workspace
        for path in self._change.base.files["problems"] if self.touched else ():
            if self.touched.isdisjoint(workspace.read_table(path, ["problem_id"])[0].to_pylist()):
                continue
            before = _with_all(workspace.read_table(path), PROBLEMS.names).to_pylist()
            after = [row for old in before if (row := self._revise(old, displaced))]
            if after != before:
                self._change.remove("problems", path)
                self._change.add("problems", pa.Table.from_pylist(after, PROBLEMS))
        return displaced

    def _load(self, path: str, held_out: Matcher) -> None:
        columns: tuple[str, ...] = ("problem_id", "answers", *_ENTRY_COLUMNS)
        rows = _with_all(self._change.workspace.read_table(path, columns), columns)
        for key, golds, source, row, role, *marks in tuples(rows, *columns):
            entry = Entry(tuple(golds), sys.intern(source), row, sys.intern(role), *marks)
            entry.stored = True
            self.entries[key] = entry
        if held_out:
            columns = ("problem_id", "question", "family_id")
            rows = self._change.workspace.read_table(path, columns)
            for key, question, family in tuples(rows, *columns):
                entry = self.entries[key]
                is_open = entry.role == "train" and entry.eval_match is None
                if is_open and (match := held_out.match(question, family)):
                    entry.eval_match = match
                    self.touched.add(key)

    def _revise(
        self, old: dict[str, Any], displaced: list[dict[str, Any]]
    ) -> dict[str, Any] | None:
        if (key := old["problem_id"]) not in self.touched:
            return old
        entry = self.entries[key]
        if entry.stored:
            columns = entry.changeable_columns()
            self.changes.update(name for name in columns if columns[name] != old[name])
            self.changes["in_doubt"] += bool(entry.gold_conflict and not old["gold_conflict"])
            self.changes["newly_misread"] += bool(entry.misread and not old["misread"])
            return old | columns
        self.changes["role"] += 1
        if entry.source != old["source"]:
            displaced.append(
                {
                    "source": old["source"],
                    "row": old["row"],
                    "reason": Reason.CONTAMINATED.value,
                    "detail": f"same text as {entry.place} ({key})",
                    "raw": to_json(
                        {name: old[name] for name in ("question", "answers", "metadata")}
                    ),
                    "problem_id": key,
                }
            )
        return None


def _with_all(rows: pa.Table, columns: Sequence[str]) -> pa.Table:
    """The files of an earlier release lack the newer columns, which are null."""
    for field in (PROBLEMS.field(name) for name in columns if name not in rows.schema.names):
        rows = rows.append_column(field, pa.nulls(len(rows), field.type))
    return rows
