"""Which columns hold a question's options."""

import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

from stepmine.problems.cells import structured
from stepmine.problems.choices import letters_in
from stepmine.problems.columns import Cells, filled_cells, first_filled, key_of, lookup
from stepmine.problems.context import scalar_text
from stepmine.problems.option_values import plain_value
from stepmine.problems.options import options_in_cell
from stepmine.problems.rows import Rejection

_ALL_OPTIONS = re.compile(r"(answer|mcq?|multiple)?(options?|choices?|alternatives)(list)?")
_ONE_OPTION = re.compile(r"(option|opt|op|choice|answer|ans|)([a-j]|\d\d?)")
_LETTER = re.compile("[A-Ja-j]")
_MAY_PICK = re.compile(r"(?<![A-Za-z])[A-J](?![A-Za-z])|boxed")


def may_be_options(key: str) -> bool:
    """Going by a column's key alone."""
    return bool(_ALL_OPTIONS.fullmatch(key) or _ONE_OPTION.fullmatch(key))


def find_option_columns(
    sample: Sequence[Cells], names: Sequence[str], has_other_golds: bool
) -> list[str]:
    """With `has_other_golds`, a column named `answers` may be the options."""
    unfilled = []
    for name in names:
        key = key_of(name).rpartition(".")[2]
        if _ALL_OPTIONS.fullmatch(key) or (key == "answers" and has_other_golds):
            cells = list(map(structured, filled_cells(sample, name)))
            # Text that does not split is still options, and its rows are rejected for that.
            is_text = key != "answers" and all(isinstance(cell, str) for cell in cells)
            if is_text and not cells:
                unfilled.append(name)
            elif is_text or any(map(_holds_options, cells)):
                return [name]
    # `a`, `b` and `c` are as likely a quadratic's coefficients, unless a column picks a letter.
    others = (cell for cells in sample for name, cell in cells.items() if len(str(name)) > 1)
    if not any(isinstance(cell, str) and _LETTER.fullmatch(cell) for cell in others):
        names = [name for name in names if not (len(name) == 1 and name.islower())]
    return _column_for_each(names) or unfilled[:1]


def are_other_data(sample: Sequence[Cells], columns: Sequence[str], golds: Sequence[str]) -> bool:
    """Whether columns such as `A`, `B`, `C` or `answer_1` are no options, as no gold picks one.

    They may be a quadratic's coefficients, or the answers that several models gave.
    """
    if not columns or any(re.search("op|choice|altern|answers", key_of(name)) for name in columns):
        return False
    rows = picks = indexes = 0
    for cells in sample:
        values = [text for name in columns if (text := _plain(lookup(cells, name)))]
        if values and (gold := _plain(first_filled(cells, golds))):
            is_value = gold in values and len(set(values)) == len(values)
            rows += 1
            picks += bool(is_value or letters_in(gold) or _MAY_PICK.search(gold))
            indexes += gold in map(str, range(len(values) + 1))
    return 2 * picks < rows and indexes < 0.9 * rows


def _plain(cell: Any) -> str:
    return plain_value(scalar_text(cell)).removesuffix(".0")


def _holds_options(cell: Any) -> bool:
    try:
        return options_in_cell(cell) is not None
    except Rejection:
        return False


def _column_for_each(names: Sequence[str]) -> list[str]:
    """A run of columns such as `A`, `B`, `C` or `option_1`, `option_2`."""
    groups: dict[str, dict[str, str]] = {}
    for name in names:
        if (match := _ONE_OPTION.fullmatch(key_of(name))) and not name.isdigit():
            groups.setdefault(match[1], {})[match[2]] = name
    for prefix, columns in groups.items():
        fewest = 2 if prefix.startswith(("op", "choice")) else 3
        for labels in (ascii_lowercase, map(str, range(26)), map(str, range(1, 27))):
            run = [columns.get(label) for _, label in zip(columns, labels, strict=False)]
            if all(run) and len(run) >= fewest:
                return list(filter(None, run))
    return []
