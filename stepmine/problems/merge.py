"""Decide what becomes of each candidate, given all the others and what the workspace holds.

The first pass finds each question's first row and compares the golds of its repeats. Only then is
it known which golds are in doubt, so the second pass writes the rows.
"""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa
from more_itertools import constrained_batches

from stepmine.problems.agreement import Golds, agreeing
from stepmine.problems.candidate_buffer import CandidateBuffer, tuples
from stepmine.problems.catalog import Catalog, Entry
from stepmine.problems.contamination import HeldOutQuestion, Matcher, read_held_out
from stepmine.problems.misreads import mark_misreads
from stepmine.problems.reject_log import RejectLog
from stepmine.problems.rows import Reason
from stepmine.schemas.errors import StorageError
from stepmine.schemas.problem_tables import HELD_OUT, PROBLEMS, REJECTS
from stepmine.schemas.protocols import Task
from stepmine.store.problem_store import Transaction, import_lock
from stepmine.store.workspace import Workspace

_log = logging.getLogger(__name__)
_FILE_BYTES = 24 << 20
"""So many bytes of candidates go to one file of each table, which is then cheap to replace."""
_DECIDING = ("problem_id", "answers", "source", "row", "reason")


@dataclass
class RowCounts:
    """What became of one file's rows."""

    added: int = 0
    present: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)


@dataclass
class Merge:
    """One attempt to add candidates to a workspace, and the counts of what it did."""

    change: Transaction
    candidates: CandidateBuffer
    task: Task | None
    role: str
    update_golds: bool
    expected: Collection[str] = ()
    """Reasons that are no fault in this import. Their rows are left out of `rejects`."""
    counts: dict[str, RowCounts] = field(default_factory=lambda: defaultdict(RowCounts))
    changes: Counter[str] = field(default_factory=Counter)
    """How many earlier problems changed, by column."""
    in_doubt: int = 0
    """How many of the new problems have a `gold_conflict`."""
    _agreeing: set[tuple[Golds, Golds]] = field(default_factory=set)

    def run(self, sources: Collection[str], held_out: Iterable[HeldOutQuestion]) -> None:
        if self.role == "eval":
            # Even a row that is rejected for its gold is an evaluation question.
            own = self.candidates.rows(*HeldOutQuestion._fields)
            held_out = chain(held_out, (HeldOutQuestion(*row) for row in own if row[0]))
        earlier, new = self._hold_out(held_out)
        catalog = Catalog(self.change, Matcher(new))
        self._compare_golds(catalog)
        log = RejectLog(self.change, sources)
        log.reread |= mark_misreads(self.change, catalog, self.candidates, sources)
        self._write(catalog, Matcher([*earlier, *new] if self.role == "train" else []), log)
        log.drop_mended()
        self.change.add("rejects", pa.Table.from_pylist(catalog.save(), REJECTS))
        self.changes = catalog.changes

    def _hold_out(
        self, questions: Iterable[HeldOutQuestion]
    ) -> tuple[list[HeldOutQuestion], list[HeldOutQuestion]]:
        """Record the evaluation questions. Returns those held before, and the new ones."""
        earlier = read_held_out(self.change.workspace, self.change.base)
        held = {question.problem_id: question for question in earlier}
        for question in questions:
            held.setdefault(question.problem_id, question)
        new = list(held.values())[len(earlier) :]
        self.change.add("held_out", pa.Table.from_pylist([q._asdict() for q in new], HELD_OUT))
        return earlier, new

    def _compare_golds(self, catalog: Catalog) -> None:
        """Give every question an entry, and mark those whose rows disagree on the gold."""
        differing: dict[tuple[str, Golds], str] = {}
        updated: set[str] = set()
        for key, answers, source, row, reason in self.candidates.rows(*_DECIDING):
            if reason:
                continue
            entry, golds = catalog.entries.get(key), tuple(answers)
            if entry is None or (self.role, entry.role) == ("eval", "train"):
                if entry:
                    catalog.touched.add(key)
                catalog.entries[key] = Entry(golds, sys.intern(source), row, self.role)
            elif self.update_golds and golds and entry.stored and key not in updated:
                updated.add(key)
                if golds != entry.golds or entry.gold_conflict:
                    entry.golds, entry.gold_conflict, entry.gold_settled = golds, None, True
                    catalog.touched.add(key)
            elif golds and entry.golds and golds != entry.golds:
                differing.setdefault((key, golds), f"{source} row {row}")
        self._agreeing = agreeing(
            self.task, {(catalog.entries[key].golds, golds) for key, golds in differing}
        )
        for (key, golds), place in differing.items():
            entry = catalog.entries[key]
            # A gold that the user has settled outranks later rows, and an evaluation set's gold
            # outranks a training row's.
            outranks = (entry.gold_settled and key not in updated) or entry.role != self.role
            if not (outranks or entry.gold_conflict or self._agree(entry, golds)):
                entry.gold_conflict, entry.gold_settled = f"{place} gives {_shown(golds)}", False
                catalog.touched.add(key)

    def _agree(self, entry: Entry, golds: Golds) -> bool:
        return not golds or golds == entry.golds or (entry.golds, golds) in self._agreeing

    def _write(self, catalog: Catalog, matcher: Matcher, log: RejectLog) -> None:
        for group in constrained_batches(
            self.candidates.batches(), _FILE_BYTES, get_len=lambda b: b.nbytes, strict=False
        ):
            problems, rejects = [], []
            for batch in group:
                log.saw_rows(batch)
                taken, refused = self._decide(batch, catalog, matcher, log)
                problems.append(_assemble(batch, taken, PROBLEMS))
                rejects.append(log.unrecorded(_assemble(batch, refused, REJECTS)))
            self.change.add("problems", pa.concat_tables(problems))
            self.change.add("rejects", pa.concat_tables(rejects))

    def _decide(
        self, batch: pa.RecordBatch, catalog: Catalog, matcher: Matcher, log: RejectLog
    ) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The new problems and the rejects: each one's `index` in the batch, and what it adds."""
        taken, refused = [], []
        questions, families = batch["question"], batch["family_id"]
        rows = tuples(batch, *_DECIDING, "detail", "bare_id")
        for index, (key, answers, source, row, reason, detail, bare_id) in enumerate(rows):
            counts = self.counts[source]
            if key:
                log.saw(source, key)
            if bare_id:
                log.saw(source, bare_id)
            if not reason:
                entry, golds = catalog.entries[key], tuple(answers)
                if matcher and not (entry.stored or entry.met):
                    text, family = questions[index].as_py(), families[index].as_py()
                    entry.eval_match = matcher.match(text, family)
                if entry.stored and entry.source == source:
                    log.reread.add(source)
                reason, detail = self._judge(entry, golds, source, row, key)
                if not reason:
                    counts.present += entry.stored
                    if not entry.stored:
                        counts.added += 1
                        self.in_doubt += entry.gold_conflict is not None
                        taken.append({"index": index} | entry.changeable_columns())
                    continue
            if reason in self.expected:
                continue
            counts.rejected[reason] += 1
            counts.examples.setdefault(reason, f"row {row}: {detail}")
            refused.append({"index": index, "reason": reason, "detail": detail})
        return taken, refused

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
        if entry.role != self.role and entry.source != source:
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
    expected: Collection[str] = (),
) -> Merge:
    """Add candidates in one transaction, and start over if another import commits first."""
    with import_lock(store):
        while True:
            change = Transaction(store)
            merge = Merge(change, candidates, task, role, update_golds, expected)
            try:
                merge.run(sources, held_out)
                change.commit()
                return merge
            except (FileExistsError, StorageError):
                if not change.is_overtaken():
                    raise
                _log.info("Another import finished first. Adding to its result.")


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
