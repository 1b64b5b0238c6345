"""The row of a table that names its columns, and what to do where there is none."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS

from stepmine.problems.rows import Rejection, UnreadableFile, column_key

TableRecord = tuple[int, str, list[str] | Rejection]
"""A row's number, text and cells."""
HEADER_WITHIN_ROWS = 50
_LIKE_A_QUESTION = re.compile(r"[?？。=]|\d ?[-+*/×^] ?\d|(?:\S+ ){4}")


@dataclass(frozen=True)
class Header:
    delimiter: str
    """Empty for a sheet."""
    row: int
    """0 if the user gave the names."""
    names: list[str]
    is_known: bool = True
    """False if it is only the first row, with no name that was expected."""

    @property
    def remarks(self) -> list[str]:
        return {0: ["no header"], 1: []}.get(self.row, [f"header in row {self.row}"])


def known_header(
    tables: Mapping[str, Sequence[TableRecord]], expected: Collection[str]
) -> Header | None:
    """Of the first rows under each delimiter, the one with most `expected` names, then cells."""
    best, best_score = None, (0, False, 0)
    for delimiter, records in tables.items():
        for number, _, cells in records:
            if isinstance(cells, Rejection):
                continue
            known = len({column_key(cell) for cell in cells if len(cell) < 200} & set(expected))
            filled = sum(map(bool, cells))
            # A title that says "Problems" must lose to the header, and a data row must not win.
            score = (min(known, 2), filled > 1, -number * 1000 + filled)
            if known and score > best_score:
                best, best_score = Header(delimiter, number, distinct(cells)), score
    return best


def first_row_header(
    records: Sequence[TableRecord], delimiter: str, columns: Sequence[str]
) -> Header:
    """`columns` if there are any. Else the first row, so that an error can list its names."""
    rows = [(number, distinct(cells)) for number, _, cells in records if isinstance(cells, list)]
    if not (rows := [(number, names) for number, names in rows if names]):
        raise UnreadableFile("it has no header row. Add one, such as `question,answer`.")
    if not columns:
        return Header(delimiter, *rows[0], is_known=False)
    if all(len(names) != len(columns) for _, names in rows):
        raise UnreadableFile(
            f"--columns gives {len(columns)} names, and its first row has {len(rows[0][1])} cells. "
            "Give a name for each."
        )
    return Header(delimiter, 0, distinct(list(columns)))


def check_is_header(header: Header) -> None:
    """Raise `UnreadableFile` if what was taken for the header is a problem."""
    cells = header.names
    if header.is_known or not any(map(_LIKE_A_QUESTION.search, cells)):
        return
    shown = ", ".join(repr(cell[:40]) for cell in cells[:10])
    raise UnreadableFile(
        f"it has no header row: row {header.row} holds {shown}. {_naming_advice(cells)} "
        "If it does have a header, name its columns with --question and --answer."
    )


def distinct(cells: list[str]) -> list[str]:
    """Column names, with repeats numbered and the empty ones at the end dropped."""
    names = [cell.strip().lstrip("\ufeff") for cell in cells]
    while names and not names[-1]:
        names.pop()
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        seen[name] += 1
        if name and seen[name] > 1:
            names[index] = f"{name} ({seen[name]})"
    return names


def _naming_advice(cells: list[str]) -> str:
    """Spell the flag out only where the cells leave no doubt."""
    between = len(cells) - 2
    if _LIKE_A_QUESTION.search(cells[0]) and between >= 0:
        is_choice = between > 2 and cells[-1] in list(LETTERS[:between])
        if is_choice or (not between and len(cells[1]) < len(cells[0])):
            names = ["question", *LETTERS[:between], "answer"]
            return f"Name its columns with --columns {','.join(names)}."
    return (
        f"Name its {len(cells)} columns in order with --columns, between commas. Call the "
        "question's `question` and the gold's `answer`."
    )
