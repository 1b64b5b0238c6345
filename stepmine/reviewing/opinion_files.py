"""Reading the rows of a file of opinions. What they point at is looked up elsewhere."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from stepmine.problems.readers import open_rows
from stepmine.problems.rows import Record, Rejection, column_key, encodable, is_blank
from stepmine.problems.sources import Source
from stepmine.reviewing.steps import NO_ERROR
from stepmine.schemas.errors import UsageError

_ID = re.compile(r"([^/]+)/([0-9]{1,9})/(\w+)/([0-9]{1,9})/([0-9]{1,9})")
_WHOLE = re.compile(r"(?:step\s*|\[)?(-?[0-9]{1,9})(?:[.,]0*)?\]?")
_SHARE = re.compile(r"([0-9]*[.,]?[0-9]+(?:e[-+]?[0-9]+)?)\s*(%?)")
_NONE = frozenset({"none", "ok", "sound", "right", "correct", "no error", "-1"})
_SCORES = dict.fromkeys(("true", "yes", "right", "correct"), 1.0)
_SCORES |= dict.fromkeys(("false", "no", "wrong", "incorrect"), 0.0)


class Unreadable(Exception):
    """One row cannot be taken."""


@dataclass(frozen=True)
class Key:
    """A step of a stored tree. The run and the round may be left to the caller."""

    run: str | None
    round: int | None
    problem_id: str
    tree: int
    node_id: int

    def __str__(self) -> str:
        """As the `id` of a sample's row, which no spreadsheet takes for a number or a date."""
        return f"{self.run}/{self.round}/{self.problem_id}/{self.tree}/{self.node_id}"


@dataclass(frozen=True)
class Opinion:
    """It has one of `first_wrong_step`, `first_error` and `score`."""

    key: Key
    reviewer: str | None
    reason: str | None
    first_wrong_step: int | None = None
    """Of the steps that lead to the key, from 1 and without thinking; or NO_ERROR."""
    first_error: int | None = None
    """Likewise, as a position in `node_ids`."""
    score: float | None = None
    """Of the key's own step."""


def read_opinions(source: Source) -> Iterator[tuple[int, Opinion | Unreadable | None]]:
    """Each row's number and what it holds. A row with a blank verdict holds None."""
    has_verdicts, seen = False, dict[str, None]()
    with open_rows(source, _COLUMNS) as file:
        for row in file.rows:
            try:
                if isinstance(row.cells, Rejection):
                    raise Unreadable(row.cells.detail)
                seen |= dict.fromkeys(row.cells)
                record = Record(row.cells, _names(row.cells))
                has_verdicts |= any(column_key(name) in record.names for name in _VERDICTS)
                yield row.number, _opinion(record)
            except Unreadable as fault:
                yield row.number, fault
    if not has_verdicts:
        raise UsageError(
            f"{source.name} has no column of verdicts. Name one {' or '.join(_VERDICTS)}. "
            f"It has: {encodable(', '.join(seen))[:300] or 'no rows'}."
        )


def _names(cells: dict[str, Any]) -> dict[str, str]:
    names: dict[str, str] = {}
    for name in cells:
        key = column_key(_folded(name))
        if names.setdefault(key, name) != name and key in _COLUMNS:
            raise Unreadable(f"it has the columns {names[key]} and {name}; keep one")
    return names


def _opinion(record: Record) -> Opinion | None:
    given = {name: text for name in _VERDICTS if (text := _text(record, name))}
    if not given:
        return None
    if len(given) > 1:
        raise Unreadable(f"it has both {' and '.join(given)}; give one")
    verdict = {name: _VERDICTS[name](_folded(text).rstrip(".")) for name, text in given.items()}
    return Opinion(_key(record), _text(record, "reviewer"), _text(record, "reason"), **verdict)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _key(record: Record) -> Key:
    if id := _ID.fullmatch(_text(record, "id") or ""):
        return Key(id[1], int(id[2]), id[3], int(id[4]), int(id[5]))
    problem_id = _text(record, "problem_id")
    round, tree, node, leaf = (_number(record, n) for n in ("round", "tree", "node_id", "leaf_id"))
    node = leaf if node is None else node
    if problem_id is None or node is None:
        raise Unreadable("it needs the id that `audit` wrote, or problem_id and node_id or leaf_id")
    return Key(_text(record, "run"), round, problem_id, tree or 0, node)


def _text(record: Record, column: str) -> str | None:
    cell = record.get(column_key(column))
    return None if is_blank(cell) else encodable(str(cell)).strip()


def _number(record: Record, column: str) -> int | None:
    text = _text(record, column)
    if text and not _WHOLE.fullmatch(text):
        raise Unreadable(f"its {column} is {text[:40]!r}, which is no whole number")
    return _whole(text) if text else None


def _whole(text: str) -> int | None:
    number = _WHOLE.fullmatch(text.replace("−", "-"))
    return int(number[1]) if number else None


def _position(column: str, first: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if text in _NONE or (number := _whole(text)) == NO_ERROR:
            return NO_ERROR
        if number is None or number < first:
            raise Unreadable(
                f"its {column} is {text[:40]!r}; write the step's number, from {first}, or none"
            )
        return number

    return read


def _score(text: str) -> float:
    if number := _SHARE.fullmatch(text):
        score = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        if score <= 1:
            return score
    if text not in _SCORES:
        raise Unreadable(f"its score is {text[:40]!r}; write a number from 0 to 1")
    return _SCORES[text]


_VERDICTS: dict[str, Callable[[str], Any]] = {
    "first_wrong_step": _position("first_wrong_step", 1),
    "first_error": _position("first_error", 0),
    "score": _score,
}
_KEYS = ("id", "run", "round", "problem_id", "tree", "node_id", "leaf_id")
_COLUMNS = frozenset(map(column_key, (*_KEYS, *_VERDICTS, "reviewer", "reason")))
