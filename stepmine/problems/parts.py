"""The columns that belong to a question besides its own: context, options and pictures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.problems.cells import question_text
from stepmine.problems.columns import Cells, filled_cells, first_filled, key_of, lookup
from stepmine.problems.context import context_text
from stepmine.problems.option_columns import may_be_options
from stepmine.problems.options import Options, options_in_cell, options_in_columns
from stepmine.problems.pictures import PICTURE_COLUMN
from stepmine.problems.rows import is_blank
from stepmine.problems.solutions import has_marker

_CONTEXT = (
    *("background", "scenario", "story", "passage", "passages", "paragraph", "paragraphs"),
    *("context", "pretext", "text", "tabletitle", "table", "tables", "posttext", "body"),
)
"""Column keys, in the order in which they go before the question."""
_TAG = re.compile(r"[A-Za-z0-9_/-]+|[A-Za-z]+ [A-Za-z]+")
_UNITS = {"unit": "answerlatex", "scale": "table"}
"""SciBench's and TAT-QA's gold is a bare number of this unit. Each is known by a second column."""
_RUNS_ON = "body"
"""SVAMP and ASDiv cut one paragraph into `body` and `question`."""


@dataclass(frozen=True)
class Parts:
    before: tuple[str, ...]
    after: tuple[str, ...]
    options: tuple[str, ...]
    """One column with all the options, or a column for each."""
    pictures: tuple[str, ...]
    refused: tuple[str, ...]
    """Columns that are named like a part, and whose cells showed that they are none."""

    def with_context(self, cells: Cells, asked: str) -> str:
        question = asked
        for column in reversed(self.before):
            if text := _new_text(cells, column, asked):
                question = text + (" " if key_of(column) == _RUNS_ON else "\n\n") + question
        for column in self.after:
            if text := _new_text(cells, column, asked):
                question += f"\n\n{text}"
        return question

    def adding(self, cells: Cells, asked: str) -> list[str]:
        """The columns of context that add to a row's question."""
        return [name for name in (*self.before, *self.after) if _new_text(cells, name, asked)]

    def read_options(self, cells: Cells) -> Options | None:
        """None if the row has none. Raises `Rejection` if they cannot be told apart."""
        if len(self.options) == 1:
            return options_in_cell(lookup(cells, self.options[0]))
        return options_in_columns([lookup(cells, column) for column in self.options])


def may_be_part(column: str) -> bool:
    """Going by its name alone."""
    key = key_of(column)
    return key in _CONTEXT or may_be_options(key) or bool(PICTURE_COLUMN.fullmatch(key))


def find_parts(
    sample: Sequence[Cells],
    names: Sequence[str],
    asked: Sequence[str],
    named: Sequence[str],
    options: Sequence[str],
) -> Parts:
    """`asked` holds the question. `named` is it with the columns known to go around it, or empty.

    A column is taken by its name even if the sample never fills it, since a later row may.
    """
    free = {key_of(name): name for name in reversed(names) if name not in (*asked, *named)}
    keys = set(map(key_of, (*names, *named)))
    if "table" not in keys:  # Alone, `text` is as often a solution or a whole training example.
        free.pop("text", None)
    if {"title", "context"} <= keys:  # SQuAD's passages are for retrieval to find.
        free.pop("context", None)
    context = [free[key] for key in _CONTEXT if key in free]
    refused = [c for c in context if _gives_away(sample, c, asked) or _holds_tags(sample, c)]
    context = [name for name in context if name not in refused]
    order = [name for name in named or asked[:1] if name not in options or name == asked[0]]
    at = order.index(asked[0])
    unit = [free[key] for key, sign in _UNITS.items() if key in free and sign in keys]
    pictures = [name for key, name in free.items() if PICTURE_COLUMN.fullmatch(key)]
    before, after = (*context, *order[:at]), (*order[at + 1 :], *unit)
    return Parts(before, after, tuple(options), tuple(pictures), tuple(refused))


def _gives_away(sample: Sequence[Cells], column: str, asked: Sequence[str]) -> bool:
    """Whether it mostly holds a worked solution, or the question over again with who knows what."""
    telling = filled = 0
    for cells in sample:
        if not is_blank(cell := lookup(cells, column)):
            text, question = context_text(cell), question_text(first_filled(cells, asked))
            filled += 1
            telling += has_marker(text) or (len(question) > 10 and question in text)
    return 2 * telling > filled


def _holds_tags(sample: Sequence[Cells], column: str) -> bool:
    """Whether it only files its rows under a topic or an id, such as `algebra` or `3`."""
    if key_of(column) in ("tabletitle", _RUNS_ON):  # These may well be a word or two.
        return False
    texts = list(filter(None, map(context_text, filled_cells(sample, column))))
    return bool(texts) and all(map(_TAG.fullmatch, texts))


def _new_text(cells: Cells, column: str, asked: str) -> str:
    """A column's text, unless the question holds it already."""
    text = context_text(lookup(cells, column))
    if not text or text == asked or (len(text) > 10 and text in asked):
        return ""
    return f"Give the answer in units of {text}." if key_of(column) in _UNITS else text
