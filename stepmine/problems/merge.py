"""Decide what becomes of each candidate, given all the others and what the workspace holds.

The first pass finds each question's first row and compares the golds of its repeats. Only then is
it known which golds are in doubt, so the second pass writes the rows.
"""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa

from stepmine.problems.agreement import Golds, agreeing
from stepmine.problems.candidate_buffer import CandidateBuffer, tuples
from stepmine.problems.catalog import Catalog, Entry
from stepmine.problems.contamination import HeldOutQuestion, Matcher, read_held_out
from stepmine.problems.reject_log import RejectLog
from stepmine.problems.rows import Reason
from stepmine.schemas.errors import StorageError
from stepmine.schemas.problem_tables import HELD_OUT, PROBLEMS, REJECTS
from stepmine.schemas.protocols import Task
from stepmine.store.problem_store import Transaction, import_lock
from stepmine.store.workspace import Workspace

_log = logging.getLogger(__name__)
_FILE_BYTES = 48 << 20
_DECIDING = ("problem_id", "answers", "source", "row", "reason")


@dataclass
class RowCounts:
    """What became of one file's rows."""

    added: int = 0
    present: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)


class Merge:
    """One attempt to add candidates to a workspace, and the counts of what it did."""

    def __init__(
        self,
        change: Transaction,
        candidates: CandidateBuffer,
        task: Task | None,
        role: str,
        update_golds: bool,
    ) -> None:
        self.counts: dict[str, RowCounts] = defaultdict(RowCounts)
        self.changes: Counter[str] = Counter()
        """How many earlier problems changed, by column."""
        self.in_doubt = 0
        """How many of the new problems have a `gold_conflict`."""
        self._change = change
        self._candidates = candidates
        self._task = task
        self._role = role
        self._update_golds = update_golds
        self._agreeing: set[tuple[Golds, Golds]] = set()

    def run(self, sources: Collection[str], held_out: Iterable[HeldOutQuestion]) -> None:
        if self._role == "eval":
            # Even a row that is rejected for its gold is an evaluation question.
            own = self._candidates.rows(*HeldOutQuestion._fields)
            held_out = chain(held_out, (HeldOutQuestion(*row) for row in own if row[0]))
        earlier, new = self._hold_out(held_out)
        catalog = Catalog(self._change, Matcher(new))
        self._compare_golds(catalog)
        log = RejectLog(self._change, sources)
        self._write(catalog, Matcher([*earlier, *new] if self._role == "train" else []), log)
        log.drop_mended()
        self._change.add("rejects", pa.Table.from_pylist(catalog.save(), REJECTS))
        self.changes = catalog.changes

    def _hold_out(
        self, questions: Iterable[HeldOutQuestion]
    ) -> tuple[list[HeldOutQuestion], list[HeldOutQuestion]]:
        """Record the evaluation questions. Returns those held before, and the new ones."""
        earlier = read_held_out(self._change.workspace, self._change.base)
        held = {question.problem_id: question for question in earlier}
        for question in questions:
            held.setdefault(question.problem_id, question)
        new = list(held.values())[len(earlier) :]
        self._change.add("held_out", pa.Table.from_pylist([q._asdict() for q in new], HELD_OUT))
        return earlier, new

    def _compare_golds(self, catalog: Catalog) -> None:
        """Give every question an entry, and mark those whose rows disagree on the gold."""
        differing: dict[tuple[str, Golds], str] = {}
        updated: set[str] = set()
        for key, answers, source, row, reason in self._candidates.rows(*_DECIDING):
            if reason:
                continue
            entry, golds = catalog.entries.get(key), tuple(answers)
            if entry is None or (self._role, entry.role) == ("eval", "train"):
                if entry:
                    catalog.touched.add(key)
                catalog.entries[key] = Entry(golds, sys.intern(source), row, self._role)
            elif self._update_golds and golds and entry.stored and key not in updated:
                updated.add(key)
                if golds != entry.golds or entry.gold_conflict:
                    entry.golds, entry.gold_conflict, entry.gold_settled = golds, None, True
                    catalog.touched.add(key)
            elif golds and entry.golds and golds != entry.golds:
                differing.setdefault((key, golds), f"{source} row {row}")
        self._agreeing = agreeing(
            self._task, {(catalog.entries[key].golds, golds) for key, golds in differing}
        )
        for (key, golds), place in differing.items():
            entry = catalog.entries[key]
            # A gold that the user has settled outranks later rows, and an evaluation set's gold
            # outranks a training row's.
            outranks = (entry.gold_settled and key not in updated) or entry.role != self._role
            if not (outranks or entry.gold_conflict or self._agree(entry, golds)):
                entry.gold_conflict, entry.gold_settled = f"{place} gives {_shown(golds)}", False
                catalog.touched.add(key)

    def _agree(self, entry: Entry, golds: Golds) -> bool:
        return not golds or golds == entry.golds or (entry.golds, golds) in self._agreeing

    def _write(self, catalog: Catalog, matcher: Matcher, log: RejectLog) -> None:
        problems, rejects = _Files(self._change, "problems"), _Files(self._change, "rejects")
        for batch in self._candidates.batches():
            taken: list[dict[str, Any]] = []
            refused: list[dict[str, Any]] = []
            for index, entry, reason, detail in self._decide(batch, catalog, matcher, log):
                if entry:
                    taken.append({"index": index, "role": entry.role} | entry.changeable_columns())
                else:
                    refused.append({"index": index, "reason": reason, "detail": detail})
            problems.add(_assemble(batch, taken, PROBLEMS))
            rejects.add(log.unrecorded(_assemble(batch, refused, REJECTS)))
        problems.flush()
        rejects.flush()

    def _decide(
        self, batch: pa.RecordBatch, catalog: Catalog, matcher: Matcher, log: RejectLog
    ) -> Iterator[tuple[int, Entry | None, str | None, str | None]]:
        """For each row to be written, its index and its new entry, or why it is rejected."""
        questions, families = batch["question"], batch["family_id"]
        rows = tuples(batch, *_DECIDING, "detail")
        for index, (key, answers, source, row, reason, detail) in enumerate(rows):
            counts = self.counts[source]
            if key:
                log.saw(source, key)
            if not reason:
                entry, golds = catalog.entries[key], tuple(answers)
                if matcher and not (entry.stored or entry.met):
                    text, family = questions[index].as_py(), families[index].as_py()
                    entry.eval_match = matcher.match(text, family)
                if entry.stored and entry.source == source:
                    log.reread.add(source)
                reason, detail = self._judge(entry, golds, source, row, key)
                if not reason:
                    self.in_doubt += entry.gold_conflict is not None and not entry.stored
                    counts.present += entry.stored
                    counts.added += not entry.stored
                    if not entry.stored:
                        yield index, entry, None, None
                    continue
            counts.rejected[reason] += 1
            counts.examples.setdefault(reason, f"row {row}: {detail}")
            yield index, None, reason, detail

    def _judge(
        self, entry: Entry, golds: Golds, source: str, row: int, key: str
    ) -> tuple[str | None, str | None]:
        """Why a well-formed row is rejected, as reason and detail. Both are None if it is taken."""
        if entry.eval_match and not entry.stored:
            entry.met = True
            return Reason.CONTAMINATED.value, entry.eval_match
        agrees = self._agree(entry, golds)
        if entry.source == source and agrees and not entry.met:
            entry.met = True
            return None, None
        if entry.role != self._role and entry.source != source:
            return Reason.CONTAMINATED.value, f"same text as {entry.place} ({key})"
        if agrees:
            return Reason.DUPLICATE.value, f"same question as {entry.place}"
        is_edited = (entry.source, entry.row) == (source, row)
        other = "its earlier import" if is_edited else entry.place
        if not entry.golds:
            detail = f"same question as {other}, which has no gold; --update-golds adds it"
            return Reason.DUPLICATE.value, detail
        detail = f"it gives {_shown(golds)}, but {other} has {_shown(entry.golds)}"
        if is_edited:
            detail += "; --update-golds replaces it"
        return Reason.CONFLICT.value, detail


def commit_candidates(
    store: Workspace,
    candidates: CandidateBuffer,
    sources: Collection[str],
    task: Task | None,
    held_out: Collection[HeldOutQuestion] = (),
    role: str = "train",
    update_golds: bool = False,
) -> Merge:
    """Add candidates in one transaction, and start over if another import commits first."""
    with import_lock(store):
        while True:
            change = Transaction(store)
            merge = Merge(change, candidates, task, role, update_golds)
            try:
                merge.run(sources, held_out)
                change.commit()
                return merge
            except (FileExistsError, StorageError):
                if not change.is_overtaken():
                    raise
                _log.info("Another import finished first. Adding to its result.")


class _Files:
    """Gathers a table's rows into files of a size that is cheap to replace."""

    def __init__(self, change: Transaction, table: str) -> None:
        self._change = change
        self._table = table
        self._pending: list[pa.Table] = []
        self._bytes = 0

    def add(self, rows: pa.Table) -> None:
        self._pending.append(rows)
        self._bytes += rows.nbytes
        if self._bytes >= _FILE_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            self._change.add(self._table, pa.concat_tables(self._pending))
        self._pending, self._bytes = [], 0


def _assemble(batch: pa.RecordBatch, rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """A table of `rows`. Each takes the columns that it lacks from the batch's row at `index`."""
    if not rows:
        return schema.empty_table()
    indices = pa.array([row["index"] for row in rows])
    columns = [
        [row[name] for row in rows] if name in rows[0] else batch[name].take(indices)
        for name in schema.names
    ]
    return pa.table(columns, schema=schema)


def _shown(golds: Golds) -> str:
    return " or ".join(golds)[:200]
