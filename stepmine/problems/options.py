"""The options of a multiple-choice question, out of a list, a map, a text or the question."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase as LETTERS
from typing import Any

from stepmine.problems.cells import structured
from stepmine.problems.context import scalar_text
from stepmine.problems.option_labels import labelled_values, without_labels
from stepmine.problems.option_values import plain_value
from stepmine.problems.rows import Reason, Rejection, column_key, is_null
from stepmine.problems.spreadsheets import is_date_or_error

IF_NO_OPTIONS = "if a column holds no options, --ignore it"
_LABEL_KEYS = ("label", "key", "letter", "id")
_TEXT_KEYS = ("text", "content", "value", "option", "choice")
_KEY_PREFIX = re.compile(r"^(?:option|opt|choice|answer)")
_FIRST_LINES = ("\n\n(A) ", "\n\nOptions:\n- ")


@dataclass(frozen=True)
class Options:
    values: tuple[str, ...]
    """In the order of their letters. One is empty if it could not be cut out of the question."""
    in_question: bool = False
    first_number: int | None = None
    """What the file calls the first option, if it labels them with numbers."""

    @cached_property
    def plain(self) -> list[str]:
        return list(map(plain_value, self.values))

    @cached_property
    def confusable(self) -> set[int]:
        """The options whose value is another's letter, and those others."""
        letters = {letter: at for at, letter in enumerate(LETTERS[: len(self.values)])}
        pairs = [(at, letters.get(text.upper(), at)) for at, text in enumerate(self.plain)]
        return {at for pair in pairs if pair[0] != pair[1] for at in pair}

    @property
    def are_lettered(self) -> bool:
        """Where a boxed `B` could mean two options, they are shown with no letters."""
        return self.in_question or not self.confusable

    def added_to(self, question: str) -> str:
        if self.in_question:
            return question
        if not self.are_lettered:
            return question + _FIRST_LINES[1] + "\n- ".join(self.values)
        lines = (f"({LETTERS[at]}) {value}" for at, value in enumerate(self.values))
        return f"{question}\n\n" + "\n".join(lines)

    def for_question(self, question: str) -> "Options | None":
        """A column's options, given that the question may list them too, or list them instead."""
        listed = options_in_question(question)
        if "".join(self.plain).upper() == LETTERS[: len(self.values)] and self.plain[0].isupper():
            return listed or self
        is_listed = listed is not None and listed.plain[:-1] == self.plain[:-1]
        return replace(self, in_question=True) if is_listed else self


def without_options(question: str) -> str:
    """A stored question, less any options that the import added."""
    return question.partition(_FIRST_LINES[0])[0].partition(_FIRST_LINES[1])[0]


def options_in_question(question: str) -> Options | None:
    values = labelled_values(question, among_prose=True)
    return Options(tuple(values), in_question=True) if values else None


def options_in_cell(cell: Any) -> Options | None:
    """None if it is empty. Raises `Rejection` if the options cannot be told apart."""
    if is_null(cell):
        return None
    cell = structured(cell)
    if isinstance(cell, str):
        cell = _split(cell.strip())
    if isinstance(cell, dict):
        labels, texts = _member(cell, _LABEL_KEYS), _member(cell, _TEXT_KEYS)
        if isinstance(labels, list) and isinstance(texts, list) and len(labels) == len(texts):
            return _labelled(labels, texts)
        return _labelled(list(cell), list(cell.values()))
    if not isinstance(cell, list):
        raise _unreadable("are a single value")
    cell = [item[0] if isinstance(item, list) and len(item) == 1 else item for item in cell]
    if all(isinstance(item, dict) for item in cell):
        labels = [_own_letter(item) or _member(item, _LABEL_KEYS) for item in cell]
        texts = [_member(item, _TEXT_KEYS) for item in cell]
        if not any(map(scalar_text, texts)):
            raise _unreadable("are objects with no `text`")
        return _listed(texts) if None in labels else _labelled(labels, texts)
    return _listed(cell)


def options_in_columns(cells: Sequence[Any]) -> Options | None:
    """Likewise for a cell each, as in a spreadsheet, which turns `1/2` into a date."""
    options = _listed(cells)
    if dates := [value for value in (options.values if options else ()) if is_date_or_error(value)]:
        detail = f"a spreadsheet may have made its option {dates[0]!r}; format the column as text"
        raise Rejection(Reason.NO_OPTIONS, detail)
    return options


def _split(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(text, parse_float=str), list | dict):
            return parsed
    if values := labelled_values(text, among_prose=False):
        return values
    for separator in "\n;|":
        if len(values := text.split(separator)) > 1 and all(map(str.strip, values)):
            return values
    raise _unreadable("are one text with no letters")


def _member(cell: dict[Any, Any], keys: Sequence[str]) -> Any:
    return next((cell[key] for key in keys if key in cell), None)


def _own_letter(item: dict[Any, Any]) -> Any:
    letters = [item[key] for key in item if key not in _TEXT_KEYS and item[key] in list(LETTERS)]
    return letters[0] if letters else None


def _labelled(labels: list[Any], texts: list[Any]) -> Options | None:
    keys = [_KEY_PREFIX.sub("", column_key(str(label))).rstrip(".").upper() for label in labels]
    by_key = dict(zip(keys, texts, strict=True))
    for first in (None, 0, 1):
        run = LETTERS if first is None else [str(first + at) for at in range(len(keys))]
        if sorted(keys) == sorted(run[: len(keys)]):
            options = _listed([by_key[key] for key in run[: len(keys)]])
            return options and replace(options, first_number=first)
    raise _unreadable("are not labelled A, B, C or 1, 2, 3")


def _listed(cells: Sequence[Any]) -> Options | None:
    inner = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    if any(isinstance(item, list | dict) for item in inner):
        raise _unreadable("nest too deep")
    values = [
        f"[{scalar_text(cell)}]" if isinstance(cell, list) and len(cell) > 1 else scalar_text(cell)
        for cell in cells
    ]
    while values and not values[-1]:
        values.pop()
    if not values:
        return None
    if not 2 <= len(values) <= len(LETTERS):
        raise _unreadable(f"number {len(values):,}, and not 2 to {len(LETTERS)}")
    bare = without_labels(values)
    if bare is None:
        raise _unreadable("are lettered out of order")
    if not any(bare):
        bare = list(LETTERS[: len(values)])
    if not all(bare):
        raise _unreadable(f"lack a text for {LETTERS[bare.index('')]}")
    return Options(tuple(bare))


def _unreadable(fault: str) -> Rejection:
    remedy = 'write them as ["8", "12"] or as "A) 8 B) 12"'
    return Rejection(Reason.NO_OPTIONS, f"its options {fault}; {remedy}; {IF_NO_OPTIONS}")
