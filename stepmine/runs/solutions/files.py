"""The rows of a file with solutions: each a problem, as `import` reads it, and its solutions."""

import hashlib
import json
import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from stepmine.formats import Format
from stepmine.problems.candidates import SAMPLE_ROWS, Candidate, ProblemFile
from stepmine.problems.cells import AnswerKind
from stepmine.problems.columns import find_column, first_filled, with_cell
from stepmine.problems.layout import expected_columns
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.readers import open_rows
from stepmine.problems.rows import Reason, Rejection, Row, column_key, encodable, is_blank
from stepmine.problems.sources import Source
from stepmine.runs.imports.intake import Read
from stepmine.runs.solutions.format_check import check_format
from stepmine.runs.solutions.messages import asked
from stepmine.runs.solutions.shapes import Lists, decoded, is_messages, read_lists_as, solutions_in
from stepmine.runs.solutions.steps import Solution, read_steps


@dataclass(frozen=True)
class SolutionFile:
    """What was detected in one file."""

    source: str
    format: str
    question_column: str
    answer_column: str | None
    answer_in_solution: bool
    """Whether the answer column holds worked solutions, out of which the golds were taken."""
    solution_column: str
    first_error_column: str | None
    lists: Lists | None
    """What its lists of strings were read as. None if it has none."""
    why: str
    """The reason for `lists`."""
    notes: tuple[str, ...] = ()
    """As in `import`'s report."""


@dataclass
class SolutionReader:
    format: Format
    options: ReadOptions
    column: str
    first_error: str | None
    lists: Lists | None
    files: list[SolutionFile] = field(default_factory=list)
    """Those that have been read."""

    def read(self, source: Source) -> Iterator[Read]:
        """Raises UsageError if the file cannot be read without doubt."""
        options = self.options
        if self.first_error:  # It is often named `label`, as a gold may be.
            options = replace(options, ignore=(*options.ignore, self.first_error))
        expected = expected_columns(*options.named, self.column, self.first_error)
        with open_rows(source, expected, options.encoding, options.columns) as opened:
            with opened.path.open("rb") as content:
                digest = hashlib.file_digest(content, "sha256").hexdigest()[:16]
            first = list(islice(opened.rows, SAMPLE_ROWS))
            sample = [row.cells for row in first if isinstance(row.cells, dict)]
            column = find_column(sample, self.column) if sample else self.column
            questions = (self._without_solution(row, column) for row in first)
            problems = ProblemFile(source, replace(opened, rows=questions), options)
            errors = self.first_error and find_column(sample, self.first_error)
            layout = problems.layout
            file = SolutionFile(
                *(source.name, opened.format, layout.question[0], next(iter(layout.answer), None)),
                *(layout.answer_kind is AnswerKind.SOLUTIONS, column, errors),
                *self._lists(sample, column, errors),
            )
            check_format(self.format, _given(sample, column, file.lists))
            for row in chain(first, opened.rows):
                candidate = problems.candidate(self._without_solution(row, column))
                yield from self._solutions(file, digest, row, candidate)
            self.files.append(replace(file, notes=problems.notes))

    def _lists(
        self, sample: list[dict[str, Any]], column: str, errors: str | None
    ) -> tuple[Lists | None, str]:
        if self.lists:
            return self.lists, "as --lists says"
        cells = []
        for row in sample:
            with suppress(Rejection):
                cells.append(decoded(first_filled(row, [column])))
        given = [first_filled(row, [errors]) for row in sample] if errors else []
        return read_lists_as(cells, given) or (None, "")

    def _without_solution(self, row: Row, column: str) -> Row:
        """Or a solution could be taken for its own gold. A chat keeps its question."""
        is_the_gold = column_key(self.options.answer or "") == column_key(self.column)
        if isinstance(row.cells, Rejection) or is_the_gold:
            return row
        opening = None
        with suppress(Rejection):
            if is_messages(cell := decoded(first_filled(row.cells, [column]))):
                opening = asked(cell) or None
        return replace(row, cells=with_cell(row.cells, column, opening))

    def _solutions(
        self, file: SolutionFile, digest: str, row: Row, candidate: Candidate
    ) -> Iterator[Read]:
        """The row with its sound solutions, and once more as a reject for each of the others."""
        cells = row.cells if isinstance(row.cells, dict) else {}
        given, sound = [None], []
        try:
            cell = decoded(first_filled(cells, [file.solution_column]))
            given, are_several = solutions_in(cell, file.lists)
            error = file.first_error_column and first_filled(cells, [file.first_error_column])
            errors = _one_each(error, len(given)) if are_several else [error]
        except Rejection as fault:
            candidate = candidate if candidate.reason else _rejected(candidate, fault)
        if candidate.reason:
            yield candidate, [b""] * len(given)
            return
        for position, (solution, error) in enumerate(zip(given, errors, strict=True)):
            try:
                steps, first_error = read_steps(self.format, solution, error)
                sound.append(pickle.dumps(Solution(steps, first_error, position, digest)))
            except Rejection as fault:
                if len(given) == 1:
                    yield _rejected(candidate, fault), [b""]
                else:  # Each keeps its own solution, and not all of the row's.
                    part = candidate._replace(raw=json.dumps(solution, default=str))
                    yield _rejected(part, fault, f"solution {position}: "), [b""]
        if sound:
            yield candidate, sound


def _given(sample: list[dict[str, Any]], column: str, lists: Lists | None) -> Iterator[Any]:
    """The first solution of each row."""
    for row in sample:
        with suppress(Rejection):
            yield solutions_in(decoded(first_filled(row, [column])), lists)[0][0]


def _one_each(errors: Any, count: int) -> list[Any]:
    """The first errors of a list of solutions."""
    if is_blank(errors):
        return [None] * count
    if isinstance(errors, str) and errors.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            errors = json.loads(errors.replace("None", "null"))
    errors = errors if isinstance(errors, list) else [errors]
    if len(errors) != count:
        detail = f"it has {count} solutions, and not a list of as many first errors"
        raise Rejection(Reason.BAD_FIRST_ERROR, detail)
    return list(errors)


def _rejected(candidate: Candidate, fault: Rejection, which: str = "") -> Candidate:
    return candidate._replace(reason=fault.reason.value, detail=encodable(which + fault.detail))
