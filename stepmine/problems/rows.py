"""What every reader yields, why a row may be turned away, and the limits on one."""

import json
import math
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import pydantic_core

MAX_ROW_CHARS = 4_000_000
"""A longer row is rejected."""
MAX_SCAN_CHARS = 32_000_000
"""A row that has not ended by now stops the import: there is no telling where the next begins."""
MAX_QUESTION_CHARS = 100_000
MAX_GOLDS = 100
MAX_NESTING = 64
_NULLS = {"", "none", "null", "nan", "n/a", "-", "[]", "{}"}


class Reason(StrEnum):
    """Why a row is in `rejects`."""

    BROKEN = "broken"
    TOO_LARGE = "too_large"
    NO_QUESTION = "no_question"
    NO_ANSWER = "no_answer"
    PROOF = "proof"
    PICTURE = "picture"
    NO_OPTIONS = "no_options"
    BAD_GOLD = "bad_gold"
    DUPLICATE = "duplicate"
    CONFLICT = "conflict"
    CONTAMINATED = "contaminated"
    # Of `import-solutions` alone.
    NO_SOLUTION = "no_solution"
    MALFORMED = "malformed"
    UNFINISHED = "unfinished"
    BAD_FIRST_ERROR = "bad_first_error"


class Rejection(Exception):
    """This row cannot be taken. The rest of the file can."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason = reason
        self.detail = detail


class UnreadableFile(Exception):
    """The file cannot be taken. The message gives cause and remedy; the caller adds the name."""


@dataclass(slots=True)
class Row:
    number: int
    """The line in JSON Lines, the spreadsheet row in CSV, and else the position, all from 1."""
    raw: str
    cells: dict[str, Any] | Rejection


@dataclass(slots=True)
class Record:
    """A row's cells, looked up by `column_key` and so in any spelling."""

    cells: dict[str, Any]
    names: dict[str, str]
    """The name of each of the file's columns, by its key."""

    def get(self, key: str) -> Any:
        return self.cells.get(self.names[key]) if key in self.names else None


def too_long(number: int, raw: str) -> Row:
    """The reject for a row past the size limit. Only its beginning is kept."""
    detail = f"it is longer than {MAX_ROW_CHARS:,} characters"
    return Row(number, raw[:10_000], Rejection(Reason.TOO_LARGE, detail))


def column_key(name: str) -> str:
    """A column's name without its letter case, spacing, punctuation and any remark in brackets."""
    return re.sub(r"\([^()]*\)|[^\w.]|_", "", name).casefold()


def to_json(value: Any) -> str:
    """Strict JSON for any cell. NaN becomes null, bytes Base64, and undecodable text `?`."""
    try:
        encoded = pydantic_core.to_json(
            value, inf_nan_mode="null", bytes_mode="base64", fallback=str
        )
    except ValueError:
        lenient = json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")
        return to_json(json.loads(lenient))
    return encoded.decode()


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell or cell.isspace()
    return cell is None or cell == [] or (isinstance(cell, float) and math.isnan(cell))


def is_null(cell: Any) -> bool:
    """Whether it is blank, or is what a program writes into a table for nothing."""
    if isinstance(cell, str):
        return (len(cell) < 20 and cell.strip().lower() in _NULLS) or cell.isspace()
    return is_blank(cell) or cell == {}


def is_true(cell: Any) -> bool:
    return str(cell).strip().lower() in ("true", "yes", "1", "1.0")


def encodable(text: str) -> str:
    """The text with `?` for each byte that did not decode, so that it can be stored."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def intact(text: str) -> str:
    """The text itself. Raises `Rejection` if it has bytes that did not decode."""
    if "\x00" in text or encodable(text) != text:
        raise Rejection(Reason.BROKEN, "it holds bytes that are not text; save the file as UTF-8")
    return text
