"""Rows of CSV and TSV, as spreadsheets and people write them."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO

from more_itertools import peekable, side_effect

from stepmine.problems.headers import (
    HEADER_WITHIN_ROWS,
    Header,
    TableRecord,
    distinct,
    first_row_header,
    known_header,
)
from stepmine.problems.rows import (
    MAX_ROW_CHARS,
    Reason,
    Rejection,
    Row,
    too_long,
)
from stepmine.problems.text import lines

DELIMITERS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_MAX_ROW_LINES = 5000


def find_header(head: str, expected: Collection[str], columns: Sequence[str] = ()) -> Header:
    """The delimiter and the header of a text. `columns` stand in for a header that it lacks."""
    tables = {
        delimiter: list(islice(_records(io.StringIO(head), delimiter), HEADER_WITHIN_ROWS))
        for delimiter in DELIMITERS
    }
    if not columns and (header := known_header(tables, expected)):
        return header
    # Prose is full of commas, so of delimiters that split the rows as evenly the rarest is taken.
    delimiter = max("\t;,|", key=lambda each: _evenness(tables[each], len(columns)))
    return first_row_header(tables[delimiter], delimiter, columns)


def read_table(file: IO[str], header: Header) -> Iterator[Row]:
    return rows_under(header, _records(file, header.delimiter))


def rows_under(header: Header, records: Iterable[TableRecord]) -> Iterator[Row]:
    """One row for each record below the header that is not blank."""
    width = len(header.names)
    quote = f"put quotes around text that holds {header.delimiter!r}"
    for number, raw, cells in records:
        if number <= header.row:
            continue
        if len(raw) > MAX_ROW_CHARS:
            yield too_long(number, raw)
        elif isinstance(cells, Rejection):
            yield Row(number, raw, cells)
        elif not any(map(str.strip, cells)):
            continue
        elif cells[0].strip("\ufeff ") == header.names[0] and distinct(cells) == header.names:
            yield Row(number, raw, Rejection(Reason.BROKEN, "it repeats the header"))
        elif any(map(str.strip, cells[width:])):
            remedy = quote if header.delimiter else "give each column a name"
            detail = f"it has {len(cells)} cells and the header has {width}; {remedy}"
            yield Row(number, raw, Rejection(Reason.BROKEN, detail))
        else:
            named = zip(header.names, cells, strict=False)
            yield Row(number, raw, {name: cell for name, cell in named if name})


def _evenness(records: list[TableRecord], width: int) -> int:
    """How many records have `width` cells, or with 0, the commonest number above one."""
    widths = Counter(len(distinct(cells)) for _, _, cells in records if isinstance(cells, list))
    return widths[width] if width else max((widths[n] for n in widths if n > 1), default=0)


def _records(file: IO[str], delimiter: str) -> Iterator[TableRecord]:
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
