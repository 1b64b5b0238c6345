"""A row's golds as they are to be stored, or the reason why it has none to trust."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from string import ascii_uppercase as LETTERS
from typing import Any, Self

from stepmine.problems.cells import AnswerKind, gold_items, gold_texts, marked_solution
from stepmine.problems.choices import (
    READINGS,
    detect_reading,
    letters_and_value,
    letters_in,
    option_named,
    right_options,
)
from stepmine.problems.columns import Cells, first_filled
from stepmine.problems.datasets import Annotations
from stepmine.problems.layout import ColumnLayout, gold_disagreement
from stepmine.problems.option_values import number_in, plain_value
from stepmine.problems.options import Options, options_in_question
from stepmine.problems.question_types import (
    has_parts,
    is_proof_only,
    may_have_several_answers,
    names_letters,
    refers_to_options,
)
from stepmine.problems.read_options import GoldIs, ReadOptions
from stepmine.problems.rows import MAX_GOLDS, Reason, Rejection, intact
from stepmine.problems.solutions import boxes_differ
from stepmine.problems.spreadsheets import has_decimal_commas, spreadsheet_fault

_NO_GOLD = {
    *("notfound", "not found", "not provided", "not given", "unknown", "tbd"),
    *("n/a", "#n/a", "nan", "null", "?", "-"),
}
_PROOF_GOLD = re.compile(r"(\\text\{)?\s*(proof|proved|proven|q\.?e\.?d|\\blacksquare)\W*", re.I)
_ASSENT = re.compile(r"(\\text\{)?\s*(yes|true|correct|(it )?holds|shown|done|see .*|略)\W*", re.I)
_MAY_BE_LETTER = re.compile(r"(?<![A-Za-z])[A-J](?![a-z])|^\W*[a-j]\W*$")
_OPTION_LETTERS = re.compile("[A-E]+|[a-d]")
"""Further letters are more often something else: `F` for false, `e`, `i`."""
_LISTS = {
    "any": "A list of golds is read as alternatives, of which any one is right. "
    "If it is one answer, pass --gold-list one.",
    "one": "A list of golds is read as one answer. If any one is right, pass --gold-list any.",
}


@dataclass
class GoldReader:
    """Reads the golds of one file."""

    layout: ColumnLayout
    asked: ReadOptions
    accept: Callable[[str], str]
    decimal_commas: bool
    reading: GoldIs | None
    """How its golds point at the options in its columns."""
    all_have_options: bool
    notes: dict[str, None] = field(default_factory=dict)
    """The readings taken so far that the user should know of."""

    @classmethod
    def detect(
        cls, sample: Sequence[Cells], layout: ColumnLayout, asked: ReadOptions, delimiter: str
    ) -> Self:
        assert asked.task is not None
        cells = [first_filled(row, layout.answer) for row in sample]
        texts = [str(cell).strip() for cell in cells]
        commas = bool(delimiter) and has_decimal_commas(texts, delimiter)
        choices = []
        for row, cell in zip(sample, cells, strict=True):
            with suppress(Rejection):
                options = layout.parts.read_options(row)
                if options and (golds := gold_texts(cell, layout.answer_kind)):
                    choices.append((golds, options))
        reading = asked.gold_is or detect_reading(choices)
        all_have = len(choices) >= 0.9 * len(sample)
        return cls(layout, asked, asked.task.gold, commas, reading, all_have)

    def read(
        self, cells: Cells, question: str, options: Options | None, notes: Annotations
    ) -> list[str]:
        """`options` are those of the row's own columns. Raises `Rejection`."""
        cell = first_filled(cells, self.layout.answer)
        if options:
            return self._of_options(self._written(cells, cell, question, notes, ()), options)
        if whole := self._as_one_answer(cell, notes):
            cell = whole
        golds = self._written(cells, cell, question, notes, _NO_GOLD)
        if len(golds) > 1:
            self.notes[_LISTS["any"]] = None
        elif of_choice := self._of_question(golds[0], question, notes):
            return of_choice
        return [_stored(gold, self.accept, self.decimal_commas) for gold in golds]

    def _written(
        self, cells: Cells, cell: Any, question: str, notes: Annotations, no_gold: Collection[str]
    ) -> list[str]:
        layout = self.layout
        golds = gold_texts(cell, layout.answer_kind)
        golds = [notes.as_meant(intact(gold)) for gold in golds if gold.lower() not in no_gold]
        if notes.is_proof or any(map(_PROOF_GOLD.fullmatch, golds)):
            raise Rejection(Reason.PROOF, "it is marked as a proof")
        # A proof's last box only repeats the claim in the question, so it is no gold. Nor is "yes".
        is_value = layout.answer_kind is AnswerKind.ANSWERS and bool(golds)
        if is_value and _ASSENT.fullmatch(golds[0]):
            is_value = "disprove" in question.lower()
        if not is_value and is_proof_only(question):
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
        return golds

    def _as_one_answer(self, cell: Any, notes: Annotations) -> str | None:
        """The text of a list that is one answer."""
        if (self.asked.gold_list or notes.gold_list) != "one":
            return None
        if self.layout.answer_kind is not AnswerKind.ANSWERS or len(items := gold_items(cell)) < 2:
            return None
        self.notes[_LISTS["one"]] = None
        if notes.in_any_order:
            return ", ".join(items)
        if len(items) == 2 and all(number_in(plain_value(item)) is not None for item in items):
            # `[5, 9]` is also an interval, against which the point `(5, 9)` would be wrong.
            return rf"\begin{{bmatrix}}{' & '.join(items)}\end{{bmatrix}}"
        return f"[{', '.join(items)}]"

    def _of_options(self, golds: list[str], options: Options) -> list[str]:
        right = right_options(golds, options, self.reading)
        if self.reading:
            note = f"The gold is read as {READINGS[self.reading]}."
            self.notes[note + " If it is not, pass --gold-is." * (self.reading != "letter")] = None
        if len(golds) > 1:
            self.notes[_LISTS[self.asked.gold_list or "one"]] = None
        if len(right) == 1 or (len(golds) > 1 and self.asked.gold_list == "any"):
            each = (self._letter_and_value(at, options) for at in right)
            return list(dict.fromkeys(gold for found in each for gold in found))
        if not options.are_lettered:
            raise Rejection(Reason.BAD_GOLD, "several options are right, and some are letters")
        return [_stored("".join(LETTERS[at] for at in right), self.accept, False)]

    def _of_question(self, gold: str, question: str, notes: Annotations) -> list[str] | None:
        """The golds, if the question lists options. Raises `Rejection` if they were lost."""
        may_be_letter = _MAY_BE_LETTER.search(gold)
        is_choice = notes.is_choice or self.all_have_options
        if not (may_be_letter or is_choice or ("B" in question and "C" in question)):
            return None
        options, letters = options_in_question(question), letters_in(gold)
        if options and (right := option_named(gold, options)) is not None:
            golds = self._letter_and_value(right, options)
            if letters or (may_be_letter and plain_value(gold) not in options.plain):
                return golds
            own = _stored(gold, self.accept, self.decimal_commas)
            return list(dict.fromkeys([own, *(each for each in golds if letters_in(each))]))
        if options and set(letters.upper()) <= set(LETTERS[: len(options.values)]):
            return None
        refers = refers_to_options(question)
        if _OPTION_LETTERS.fullmatch(letters):
            is_lost = is_choice or refers or not names_letters(question, letters)
        else:
            is_index = self.all_have_options and self.reading in ("index0", "index1")
            is_lost = not options and (is_index or (is_choice and refers))
        if is_lost and self.asked.gold_is != "value":
            raise Rejection(
                Reason.NO_OPTIONS,
                f"its gold {gold[:40]!r} is an option that the question does not list; --options "
                "names a column with them, and --gold-is value takes it as the answer itself",
            )
        return None

    def _letter_and_value(self, right: int, options: Options) -> list[str]:
        letters, value = letters_and_value(right, options)
        golds = [_stored(letter, self.accept, False) for letter in letters]
        try:
            golds += [_stored(value, self.accept, self.decimal_commas)] if value else []
        except Rejection:
            if not golds:
                raise
        return list(dict.fromkeys(golds))


@lru_cache(maxsize=100_000)
def _stored(gold: str, accept: Callable[[str], str], decimal_commas: bool) -> str:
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
