"""Find stored problems that an earlier reading made of rows which are now read otherwise.

A row that gains its options or its table has a new question, and so a new id. Nothing would tie it
to the problem stored before, which would stay in training with half a question.
"""

import json
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from stepmine.problems.candidate_buffer import CandidateBuffer, tuples
from stepmine.problems.catalog import Catalog, Entry
from stepmine.problems.context import context_text
from stepmine.problems.rows import Reason, is_blank
from stepmine.store.problem_store import Transaction

_UNANSWERABLE = (Reason.PICTURE, Reason.NO_OPTIONS)
_DISTRUSTED = (*_UNANSWERABLE, Reason.PROOF, Reason.BAD_GOLD)


class _Reading(NamedTuple):
    """The columns of a candidate that are needed here."""

    source: str
    row: int
    problem_id: str
    bare_id: str | None
    reason: str | None
    question: str
    metadata: str


def mark_misreads(
    change: Transaction, catalog: Catalog, candidates: CandidateBuffer, sources: Collection[str]
) -> set[str]:
    """Set or clear `misread` on stored problems. Returns the sources of rows read otherwise."""
    unmet = {key: entry for key, entry in catalog.entries.items() if entry.stored}
    for key, reason, golds in candidates.rows("problem_id", "reason", "answers") if unmet else ():
        entry = None if reason else unmet.pop(key, None)
        # A row with no gold cannot vouch for the stored one, which may be an option's index.
        if entry and entry.misread and (golds or not entry.golds):
            entry.misread = None
            catalog.touched.add(key)
    unmet = {key: entry for key, entry in unmet.items() if not entry.misread}
    suspects = _suspects(unmet, candidates, sources) if unmet else {}
    reread = set()
    for path in change.base.files["problems"] if suspects else ():
        columns = ("problem_id", "question", "metadata")
        for key, question, metadata in tuples(change.workspace.read_table(path, columns), *columns):
            for row in suspects.get(key, ()):
                if _is_reread(key, unmet[key], question, json.loads(metadata or "{}"), row):
                    outcome = f"rejected as {row.reason}" if row.reason else row.problem_id
                    unmet[key].misread = f"{row.source} row {row.row} is now {outcome}"
                    catalog.touched.add(key)
                    reread.add(row.source)
                    break
    return reread


def _suspects(
    unmet: dict[str, Entry], candidates: CandidateBuffer, sources: Collection[str]
) -> dict[str, list[_Reading]]:
    """For stored problems that no row gives now, the rows with their question or in their place."""
    by_place = defaultdict(list)
    for key, entry in unmet.items():
        if entry.source in sources:
            by_place[entry.source, entry.row].append(key)
    suspects = defaultdict[str, list[_Reading]](list)
    for row in map(_Reading._make, candidates.rows(*_Reading._fields)):
        keys = {row.problem_id, row.bare_id, *by_place.get((row.source, row.row), ())}
        for key in unmet.keys() & keys if row.problem_id else ():
            suspects[key].append(row)
    return suspects


def _is_reread(key: str, old: Entry, question: str, cells: dict[str, Any], new: _Reading) -> bool:
    """Whether a stored problem, with this question and these other cells, came from `new`'s row."""
    others = json.loads(new.metadata)
    if any(others[name] != cells[name] for name in others.keys() & cells.keys()):
        return False
    # A copy of the file may lie anywhere. It is known by the cells stored with the problem.
    is_copy = all(name in cells for name in others if not is_blank(others[name]))
    if key == new.problem_id:
        if new.reason == Reason.BAD_GOLD and (old.gold_settled or not old.golds):
            return False
        if old.source == new.source:
            return new.reason in _DISTRUSTED
        return is_copy and new.reason in _UNANSWERABLE
    if key == new.bare_id and is_copy:
        return True
    if (old.source, old.row) != (new.source, new.row):
        return False
    return _is_within(question, new.question, others) or _is_within(new.question, question, cells)


def _is_within(text: str, question: str, cells: dict[str, Any]) -> bool:
    """Whether a row holds every line of a text, in its question or in its other cells."""
    whole = "\n".join([question, *map(context_text, cells.values())])
    return all(line.strip() in whole for line in text.splitlines())
