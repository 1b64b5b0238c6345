"""The question and the golds inside a row's cells."""

import ast
import re
import warnings
from contextlib import suppress
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from stepmine.problems.datasets import strip_format_instructions
from stepmine.problems.json_rows import WrittenFloat
from stepmine.problems.rows import Reason, Rejection, is_blank
from stepmine.problems.solutions import has_marker, is_bare_value, is_prose, marked_answer

_QUOTED_LITERAL = re.compile(r"""\[?[\[{]\s*["']""")
_SPOKEN_BY = {"user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant"}


class AnswerKind(Enum):
    """What an answer column holds. It decides whether a cell with no marked answer is a gold."""

    ANSWERS = auto()
    """Final answers: every cell is a gold."""
    EITHER = auto()
    """The column is named like one of solutions, but few are marked: all but prose is a gold."""
    SOLUTIONS = auto()
    """Worked solutions that mark their answer: of other cells, only a bare value is a gold."""


def structured(cell: Any, limit: int = 200_000) -> Any:
    """A list or mapping that a CSV file holds as text, as in `['2']`. Other cells stay as is."""
    if isinstance(cell, str) and len(cell) < limit and _QUOTED_LITERAL.match(cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="error"):  # `'\sqrt2'` was never a literal.
                value = ast.literal_eval(cell)
            return value if isinstance(value, list | dict) else cell
    return cell


def question_text(cell: Any) -> str:
    """The question in a text or a chat, without instructions on the answer's format."""
    if not isinstance(cell, str) or cell.startswith("[{"):
        cell = _turn(structured(cell), "user")
    if not isinstance(cell, str):
        return ""
    return strip_format_instructions(cell.replace("\r\n", "\n").strip())


def marked_solution(cell: Any) -> str | None:
    """The worked solution that a cell's gold is taken from, if it is taken from one."""
    cell = _turn(structured(cell), "assistant")
    first = cell[0] if isinstance(cell, list) and cell else cell
    return first if isinstance(first, str) and has_marker(first) else None


def gold_texts(cell: Any, answer_kind: AnswerKind) -> list[str]:
    """The accepted golds in a cell, as written."""
    cell = _turn(structured(cell), "assistant")
    if not isinstance(cell, list):
        return [gold] if (gold := _gold(cell, answer_kind)) else []
    golds = list(dict.fromkeys(filter(None, (_gold(item, answer_kind) for item in cell))))
    # Several solutions to one problem are not several right answers.
    return golds if answer_kind is AnswerKind.ANSWERS else golds[:1]


def _gold(cell: Any, answer_kind: AnswerKind) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, WrittenFloat):
        return cell.text
    if isinstance(cell, int | float | Decimal):
        return str(cell)
    if not isinstance(cell, str):
        raise Rejection(Reason.BAD_GOLD, f"the answer is a {type(cell).__name__}, not text")
    if has_marker(cell):
        return _trim(marked_answer(cell) or "")
    if answer_kind is AnswerKind.ANSWERS:
        return _trim(cell)
    if len(cell) > 200:
        return ""
    is_gold = is_bare_value(cell) if answer_kind is AnswerKind.SOLUTIONS else not is_prose(cell)
    return _trim(cell) if is_gold else ""


def _trim(gold: str) -> str:
    # A leading tab or form feed may be what JSON made of `\tfrac` or `\frac`; the grader mends it.
    gold = gold.rstrip().lstrip(" \n\xa0")
    return gold if gold[1:].startswith(("frac", "rac", "ext", "heta", "an")) else gold.lstrip()


def _turn(cell: Any, speaker: str) -> Any:
    """The last thing that `speaker` says, if the cell is a chat, and else the cell."""
    if not (isinstance(cell, list) and cell and all(isinstance(turn, dict) for turn in cell)):
        return cell
    for turn in reversed(cell):
        if role_of(turn) == speaker:
            return content_of(turn)
    return None


def role_of(message: dict[str, Any]) -> str:
    role = str(message.get("role") or message.get("from") or "").lower()
    return _SPOKEN_BY.get(role, role)


def content_of(message: dict[str, Any]) -> Any:
    """What a message says. Parts that are all text are joined."""
    content = message.get("content") or message.get("value")
    if isinstance(content, list):
        texts = list(map(_part_text, content))
        if all(isinstance(text, str) for text in texts):
            return "".join(texts)
    return content


def _part_text(part: Any) -> Any:
    if not isinstance(part, dict):
        return None
    return part.get("text") or (part.get("content") if part.get("type") == "text" else None)
