"""Rows of CSV and TSV, as spreadsheets and people write them."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO

from more_itertools import peekable, side_effect

from stepmine.problems.rows import (
    MAX_ROW_CHARS,
    Reason,
    Rejection,
    Row,
    UnreadableFile,
    column_key,
    too_long,
)
from stepmine.problems.text import lines

DELIMITERS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_HEADER_WITHIN_ROWS = 50
_MAX_ROW_LINES = 5000


@dataclass(frozen=True)
class Header:
    delimiter: str
    row: int
    names: list[str]


def find_header(head: str, expected: Collection[str]) -> Header:
    """Pick the delimiter and early row that give the most `expected` names, then the most cells.

    With no expected name anywhere, it is the first row, so that an error can list its columns.
    """
    best, best_score = None, (-1, 0, 0)
    for delimiter in DELIMITERS:
        for number, _, cells in islice(_records(io.StringIO(head), delimiter), _HEADER_WITHIN_ROWS):
            if isinstance(cells, Rejection) or not (filled := sum(map(bool, cells))):
                continue
            known = len({column_key(cell) for cell in cells if len(cell) < 200} & set(expected))
            # A title that says "Problems" must lose to the header, and a data row must not win.
            score = (min(known, 2), bool(known) and filled > 1, -number * 1000 + filled)
            if score > best_score:
                best, best_score = Header(delimiter, number, _distinct(cells)), score
    if best is None:
        raise UnreadableFile("it has no header row. Add one, such as `question,answer`.")
    return best


def read_table(file: IO[str], header: Header) -> Iterator[Row]:
    """One row for each record below the header that is not blank."""
    width = len(header.names)
    for number, raw, cells in _records(file, header.delimiter):
        if number <= header.row:
            continue
        if len(raw) > MAX_ROW_CHARS:
            yield too_long(number, raw)
        elif isinstance(cells, Rejection):
            yield Row(number, raw, cells)
        elif not any(map(str.strip, cells)):
            continue
        elif cells[0].strip("\ufeff ") == header.names[0] and _distinct(cells) == header.names:
            yield Row(number, raw, Rejection(Reason.BROKEN, "it repeats the header"))
        elif any(map(str.strip, cells[width:])):
            detail = (
                f"it has {len(cells)} cells and the header has {width}; "
                f"put quotes around text that holds {header.delimiter!r}"
            )
            yield Row(number, raw, Rejection(Reason.BROKEN, detail))
        else:
            named = zip(header.names, cells, strict=False)
            yield Row(number, raw, {name: cell for name, cell in named if name})


def _distinct(cells: list[str]) -> list[str]:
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


def _records(file: IO[str], delimiter: str) -> Iterator[tuple[int, str, list[str] | Rejection]]:
    """Each record's number, text and cells. A stray quote costs its own line and no other."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARS))
    source = peekable(lines(file))
    number = 0
    while source:
        number += 1
        taken: list[str] = []
        feed = side_effect(taken.append, islice(source, _MAX_ROW_LINES))
        try:
            cells = _first_record(feed, delimiter)
        except csv.Error:
            source.prepend(*taken[1:])  # The lines that the quote swallowed.
            line = taken[0].rstrip("\n")
            yield number, line, _without_strict_quotes(line, delimiter)
        else:
            yield number, "".join(taken).rstrip("\n"), cells


def _first_record(source: Iterable[str], delimiter: str) -> list[str]:
    return next(csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True))


def _without_strict_quotes(line: str, delimiter: str) -> list[str] | Rejection:
    """Read a line that breaks the rules of quoting, where there is only one way to mean it."""
    if delimiter == "\t":  # Many writers of TSV quote nothing.
        return line.split("\t")
    trimmed = line.rstrip().replace(f'" {delimiter}', f'"{delimiter}')
    try:
        return _first_record([trimmed], delimiter)
    except csv.Error:
        return Rejection(Reason.BROKEN, 'a quote is not closed; inside a cell, write " as ""')
