"""Turn each row of a file into a candidate problem, or reject it for a fault of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple

from stepmine.problems.cells import AnswerKind, question_text, shows_picture
from stepmine.problems.columns import Cells, first_filled
from stepmine.problems.datasets import annotate
from stepmine.problems.golds import GoldReader
from stepmine.problems.headers import check_is_header
from stepmine.problems.identity import problem_id
from stepmine.problems.layout import detect_layout, expected_columns
from stepmine.problems.layout_notes import layout_notes
from stepmine.problems.parts import may_be_part
from stepmine.problems.pictures import check_no_picture
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.readers import OpenFile, open_rows
from stepmine.problems.rows import (
    MAX_QUESTION_CHARS,
    Reason,
    Rejection,
    Row,
    UnreadableFile,
    encodable,
    intact,
    is_true,
    to_json,
)
from stepmine.problems.sources import Source
from stepmine.problems.task_rows import read_by_task, with_tasks_columns
from stepmine.schemas.problem_tables import GOLD_IS_JSON
from stepmine.schemas.protocols import RowReader

SAMPLE_ROWS = 200
_MAX_LATE_ROWS = 100
"""Past so many rows with new columns, only a telling name makes one worth a look."""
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
    bare_id: str | None = None
    """The id of its question's own column, if other columns add to that."""


class ProblemFile:
    """An open file whose columns are known. Iterating it, once, gives a candidate for each row."""

    def __init__(self, source: Source, file: OpenFile, options: ReadOptions) -> None:
        """Detect the layout from the first rows. Raises `UnreadableFile` if it is in doubt."""
        if file.header:
            check_is_header(file.header)
        first = list(islice(file.rows, SAMPLE_ROWS))
        sample = [row.cells for row in first if isinstance(row.cells, dict)]
        if not sample:
            raise UnreadableFile(_why_no_rows(first, file.format))
        self.source, self.format = source.name, file.format
        self.problem_set = options.name or source.set_name
        self._reader = options.task if isinstance(options.task, RowReader) else None
        try:
            options = with_tasks_columns(self._reader, sample, options) if self._reader else options
            self.layout = detect_layout(sample, options)
        except UnreadableFile as fault:
            if options.are_recalled:
                raise UnreadableFile(f"{fault} {options.recall_note}") from fault
            raise
        self._rows, self._options, self._late_rows = chain(first, file.rows), options, 0
        self._names = {name for cells in sample for name in cells}
        recalled = [options.recall_note] if options.are_recalled else []
        self._notes = [*recalled, *file.warnings, *layout_notes(sample, self.layout, options)]
        delimiter = file.header.delimiter if file.header else ""
        self._golds = None
        if options.task and not self._reader:
            self._golds = GoldReader.detect(sample, self.layout, options, delimiter)

    def __iter__(self) -> Iterator[Candidate]:
        return map(self.candidate, self._rows)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about how the rows so far were read."""
        return tuple(dict.fromkeys([*self._notes, *(self._golds.notes if self._golds else ())]))

    def candidate(self, row: Row) -> Candidate:
        origin = (self.source, row.number, encodable(row.raw), self.problem_set)
        if isinstance(cells := row.cells, Rejection):
            return _rejected(Candidate(*origin), cells)
        if not self._names.issuperset(cells):
            self._take_late_columns(cells)
        parts, metadata = self.layout.parts, self._metadata(cells)
        key = question = bare = None
        try:
            record = self.layout.record(cells)
            notes = annotate(record)
            asked = self._asked(cells)
            question = _checked(notes.with_numbers(parts.with_context(cells, asked)))
            try:
                options = parts.read_options(cells) if parts.options else None
                if options := options and options.for_question(question):
                    question = _checked(options.added_to(question))
            finally:  # Even a row with unreadable options has a question to hold out.
                key = problem_id(question)
                bare = None if question == asked else problem_id(asked)
            if notes.question_fault:
                raise Rejection(Reason.NO_QUESTION, notes.question_fault)
            if shows_picture(first_filled(cells, self.layout.question)):
                raise Rejection(Reason.PICTURE, "a part of its message is a picture")
            check_no_picture(question, cells, parts.pictures)
            answers = self._golds.read(cells, question, options, notes) if self._golds else []
            if self._reader:
                question, gold = read_by_task(self._reader, question, cells, self.layout.answer)
                key, answers = problem_id(_checked(question)), [gold]
                bare = None if question == asked else problem_id(asked)
        except Rejection as rejection:
            known = Candidate(*origin, key, question, metadata=metadata, bare_id=bare)
            return _rejected(known, rejection)
        original = question_text(notes.original) if notes.original else ""
        family = problem_id(original) if original and original != asked else key
        flag = record.get("synthetic")
        synthetic = family != key or (notes.synthetic if flag is None else is_true(flag))
        return Candidate(*origin, key, question, answers, synthetic, family, metadata, bare_id=bare)

    def _take_late_columns(self, cells: Cells) -> None:
        """In JSON, the first row with options or a table may come after the sample."""
        late = [name for name in cells if name not in self._names]
        self._late_rows += 1
        if self._late_rows > _MAX_LATE_ROWS and not any(map(may_be_part, late)):
            return
        self._names.update(late)
        self.layout = self.layout.widened(cells, self._options)
        self._notes += layout_notes([cells], self.layout, self._options, only=late)

    def _asked(self, cells: Cells) -> str:
        question = question_text(cell := first_filled(cells, self.layout.question))
        if not question and shows_picture(cell):
            raise Rejection(Reason.PICTURE, "its message is only a picture")
        if not question:
            raise Rejection(Reason.NO_QUESTION, f"it has no text in `{self.layout.question[0]}`")
        if question.lower() in _TOTALS_ROW:
            raise Rejection(Reason.NO_QUESTION, "it is a row of totals")
        return question

    def _metadata(self, cells: Cells) -> str:
        others = dict(cells)
        if isinstance(others.get(self.layout.question[0]), str):
            del others[self.layout.question[0]]
        if self.layout.answer and self.layout.answer_kind is AnswerKind.ANSWERS:
            others.pop(self.layout.answer[0], None)
        if self._reader and not isinstance(first_filled(cells, self.layout.answer), str):
            others[GOLD_IS_JSON] = True
        return to_json(others)


@contextmanager
def open_problem_file(source: Source, options: ReadOptions) -> Iterator[ProblemFile]:
    """Detect a file's format and layout. Raises `UsageError` if it cannot be read without doubt."""
    expected = expected_columns(*options.named)
    with open_rows(source, expected, options.encoding, options.columns) as file:
        yield ProblemFile(source, file, options)


def _why_no_rows(rows: list[Row], kind: str) -> str:
    if rows and isinstance(fault := rows[0].cells, Rejection):
        return f"it has no readable row as {kind}. Mend row {rows[0].number}: {fault.detail}."
    return f"read as {kind}, it has no rows. Check that it was saved or downloaded whole."


def _rejected(candidate: Candidate, rejection: Rejection) -> Candidate:
    return candidate._replace(reason=rejection.reason.value, detail=encodable(rejection.detail))


def _checked(question: str) -> str:
    if len(question) > MAX_QUESTION_CHARS:
        detail = f"its question is longer than {MAX_QUESTION_CHARS:,} characters"
        raise Rejection(Reason.TOO_LARGE, detail)
    return intact(question)
