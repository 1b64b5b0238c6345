"""Rows of a JSON object that holds each under its id: `{"3": {...}, "41": {...}}`."""

import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count, islice
from typing import IO

from stepmine.problems.json_rows import Scanner
from stepmine.problems.rows import Row, UnreadableFile, column_key

_MEMBERS_SEEN = 20


def is_keyed(start: str, expected: Collection[str]) -> bool:
    """Whether a text's first members are objects that are alike, and so rows and not columns."""
    members: list[tuple[str, Row]] = []
    with suppress(UnreadableFile):  # The start of a long file is cut short.
        members.extend(islice(_members(Scanner(io.StringIO(start))), _MEMBERS_SEEN))
    columns = {name.partition(".")[0] for name in expected}
    if any(column_key(key) in columns or not row.raw.startswith("{") for key, row in members):
        return False
    shapes = [set(row.cells) for _, row in members if isinstance(row.cells, dict)]
    if not shapes or all(name.isdigit() for name in shapes[0]):
        return False
    if len({key for key, _ in members}) == 1:
        return any(map(str.isdigit, members[0][0]))
    return bool(set.intersection(*shapes))


def read_keyed(file: IO[str]) -> Iterator[Row]:
    """Each key becomes its row's `id`, or its `key` if it has an `id` of its own."""
    for key, row in _members(Scanner(file)):
        if isinstance(row.cells, dict):
            row.cells.setdefault("key" if "id" in row.cells else "id", key)
        yield row


def _members(scanner: Scanner) -> Iterator[tuple[str, Row]]:
    numbers = count(1)
    while scanner.peek():
        if not scanner.skip("{"):
            raise scanner.damage("something follows the object of rows")
        while not scanner.skip("}"):
            yield scanner.key(), scanner.row(next(numbers))
            if not scanner.skip(",") and scanner.peek() != "}":
                raise scanner.damage("a comma or the closing `}` is missing")
