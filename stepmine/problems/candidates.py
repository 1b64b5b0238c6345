"""Turn each row of a file into a candidate problem, or reject it for a fault of its own."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from stepmine.problems.cells import AnswerKind, gold_texts, marked_solution, question_text
from stepmine.problems.datasets import Annotations, annotate
from stepmine.problems.identity import problem_id
from stepmine.problems.layout import (
    Cells,
    ColumnLayout,
    detect_layout,
    expected_columns,
    first_filled,
    gold_disagreement,
)
from stepmine.problems.question_types import has_parts, is_proof_only, may_have_several_answers
from stepmine.problems.readers import OpenFile, open_rows
from stepmine.problems.rows import (
    MAX_GOLDS,
    MAX_QUESTION_CHARS,
    Reason,
    Rejection,
    Row,
    UnreadableFile,
    encodable,
    is_true,
    to_json,
)
from stepmine.problems.solutions import boxes_differ
from stepmine.problems.sources import Source
from stepmine.problems.spreadsheets import has_decimal_commas, spreadsheet_fault
from stepmine.schemas.protocols import Task

SAMPLE_ROWS = 200
_NO_GOLD = {
    *("notfound", "not found", "not provided", "not given", "unknown", "tbd"),
    *("n/a", "#n/a", "nan", "null", "?", "-"),
}
_PROOF_GOLD = re.compile(r"(\\text\{)?\s*(proof|proved|proven|q\.?e\.?d|\\blacksquare)\W*", re.I)
_TOTALS_ROW = {"total", "totals", "grand total", "sum"}


class Candidate(NamedTuple):
    """A row on its way to `problems`, or to `rejects` if it has a `reason`."""

    source: str
    row: int
    raw: str
    problem_set: str
    problem_id: str | None = None
    question: str | None = None
    answers: list[str] | None = None
    synthetic: bool = False
    family_id: str | None = None
    metadata: str | None = None
    reason: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    task: Task | None
    """It judges the golds. With None, no golds are read."""
    question: str | None = None
    answer: str | None = None
    name: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class ProblemFile:
    """An open file whose columns are known. Iterating it, once, gives a candidate for each row."""

    source: str
    problem_set: str
    format: str
    layout: ColumnLayout
    decimal_commas: bool
    rows: Iterator[Row]
    task: Task | None

    def __iter__(self) -> Iterator[Candidate]:
        return map(self.candidate, self.rows)

    def candidate(self, row: Row) -> Candidate:
        origin = (self.source, row.number, encodable(row.raw), self.problem_set)
        key = question = None
        try:
            if isinstance(cells := row.cells, Rejection):
                raise cells
            record = self.layout.record(cells)
            notes = annotate(record)
            question = self._question(cells, notes)
            key = problem_id(question)
            if notes.question_fault:
                raise Rejection(Reason.NO_QUESTION, notes.question_fault)
            answers = self._answers(cells, question, notes) if self.layout.answer else []
        except Rejection as rejection:
            detail = encodable(rejection.detail)
            return Candidate(*origin, key, question, reason=rejection.reason.value, detail=detail)
        original = question_text(notes.original) if notes.original else ""
        family = problem_id(original) if original else key
        flag = record.get("synthetic")
        synthetic = family != key or (notes.synthetic if flag is None else is_true(flag))
        return Candidate(*origin, key, question, answers, synthetic, family, self._metadata(cells))

    def _question(self, cells: Cells, notes: Annotations) -> str:
        question = question_text(first_filled(cells, self.layout.question))
        if not question:
            raise Rejection(Reason.NO_QUESTION, f"it has no text in `{self.layout.question[0]}`")
        if question.lower() in _TOTALS_ROW:
            raise Rejection(Reason.NO_QUESTION, "it is a row of totals")
        if notes.lead_in and (lead_in := question_text(notes.lead_in)) not in question:
            question = f"{lead_in} {question}"
        if len(question) > MAX_QUESTION_CHARS:
            detail = f"its question is longer than {MAX_QUESTION_CHARS:,} characters"
            raise Rejection(Reason.TOO_LARGE, detail)
        return _intact(question)

    def _answers(self, cells: Cells, question: str, notes: Annotations) -> list[str]:
        layout = self.layout
        cell = first_filled(cells, layout.answer)
        golds = gold_texts(cell, layout.answer_kind)
        golds = [_intact(gold) for gold in golds if gold.lower() not in _NO_GOLD]
        if notes.is_proof or any(map(_PROOF_GOLD.fullmatch, golds)):
            raise Rejection(Reason.PROOF, "it is marked as a proof")
        # A proof's last box only repeats the claim in the question, so it is no gold.
        if (layout.answer_kind is not AnswerKind.ANSWERS or not golds) and is_proof_only(question):
            raise Rejection(Reason.PROOF, "it asks for a proof and for no value")
        if not golds:
            raise Rejection(Reason.NO_ANSWER, f"it has no final answer in `{layout.answer[0]}`")
        if len(golds) > MAX_GOLDS:
            raise Rejection(Reason.TOO_LARGE, f"it has more than {MAX_GOLDS} accepted golds")
        if notes.gold_fault:
            raise Rejection(Reason.BAD_GOLD, notes.gold_fault)
        if solution := marked_solution(cell):
            _check_covers(solution, question)
        if doubt := gold_disagreement(cells, layout.answer):
            raise Rejection(Reason.BAD_GOLD, f"the answer could be in {doubt}")
        if len(golds) > 1 and notes.needs_all_golds:
            golds = [", ".join(golds)]
        assert self.task is not None
        return [_stored_gold(gold, self.task.gold, self.decimal_commas) for gold in golds]

    def _metadata(self, cells: Cells) -> str:
        others = dict(cells)
        if isinstance(others.get(self.layout.question[0]), str):
            del others[self.layout.question[0]]
        if self.layout.answer and self.layout.answer_kind is AnswerKind.ANSWERS:
            others.pop(self.layout.answer[0], None)
        return to_json(others)


@contextmanager
def open_problem_file(source: Source, options: ReadOptions) -> Iterator[ProblemFile]:
    """Detect a file's format and layout. Raises `UsageError` if it cannot be read without doubt."""
    expected = expected_columns(options.question, options.answer)
    with open_rows(source, expected, options.encoding) as file:
        yield problem_file(source, file, options)


def problem_file(source: Source, file: OpenFile, options: ReadOptions) -> ProblemFile:
    """Detect the layout from the first rows. Raises `UnreadableFile` if it is in doubt."""
    first = list(islice(file.rows, SAMPLE_ROWS))
    sample = [row.cells for row in first if isinstance(row.cells, dict)]
    if not sample:
        raise UnreadableFile(_why_no_rows(first, file.format))
    layout = detect_layout(sample, options.question, options.answer, answers=bool(options.task))
    golds = [str(first_filled(cells, layout.answer)).strip() for cells in sample]
    commas = file.delimiter is not None and has_decimal_commas(golds, file.delimiter)
    name = options.name or source.set_name
    return ProblemFile(
        source.name, name, file.format, layout, commas, chain(first, file.rows), options.task
    )


def _why_no_rows(rows: list[Row], kind: str) -> str:
    if rows and isinstance(fault := rows[0].cells, Rejection):
        return f"it has no readable row as {kind}. Mend row {rows[0].number}: {fault.detail}."
    return f"read as {kind}, it has no rows. Check that it was saved or downloaded whole."


@lru_cache(maxsize=100_000)
def _stored_gold(gold: str, accept: Callable[[str], str], decimal_commas: bool) -> str:
    try:
        if fault := spreadsheet_fault(gold, decimal_commas=decimal_commas):
            raise ValueError(fault)
        return accept(gold)
    except ValueError as error:
        raise Rejection(Reason.BAD_GOLD, f"the gold {gold[:80]!r} is unusable: {error}") from None


def _check_covers(solution: str, question: str) -> None:
    """Reject a solution whose last box answers only a part of the question."""
    if has_parts(question):
        detail = "the question has several parts, and a solution's last box answers one; split it"
        raise Rejection(Reason.BAD_GOLD, detail)
    if boxes_differ(solution) and may_have_several_answers(question):
        detail = "the question seems to ask for several values, boxed apart; put them in one box"
        raise Rejection(Reason.BAD_GOLD, detail)


def _intact(text: str) -> str:
    if "\x00" in text or encodable(text) != text:
        raise Rejection(Reason.BROKEN, "it holds bytes that are not text; save the file as UTF-8")
    return text
