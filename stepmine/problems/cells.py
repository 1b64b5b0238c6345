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
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY_STRINGS = re.compile(rf"\[(?:{_STRING})(?:\s+(?:{_STRING}))++\]")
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
        if _NUMPY_STRINGS.fullmatch(cell):  # Python would read `['5' '9']` as `['59']`.
            cell = f"[{', '.join(re.findall(_STRING, cell))}]"
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="error"):  # `'\sqrt2'` was never a literal.
                value = ast.literal_eval(cell)
            return value if isinstance(value, list | dict) else cell
    return cell


def question_text(cell: Any) -> str:
    """The question in a text or a chat, without instructions on the answer's format."""
    if not isinstance(cell, str) or cell.startswith("[{"):
        cell = _asking(cell)
    if isinstance(cell, list):
        cell = "\n".join(text for text in map(_part_text, cell) if isinstance(text, str))
    if not isinstance(cell, str):
        return ""
    return strip_format_instructions(cell.replace("\r\n", "\n").strip())


def shows_picture(cell: Any) -> bool:
    """Whether the question is a message of which a part is a picture."""
    if isinstance(cell, str) and not cell.startswith("[{"):
        return False
    parts = _asking(cell)
    return isinstance(parts, list) and any(map(_is_picture_part, parts))


def user_turns(cell: Any) -> list[dict[str, Any]]:
    turns = structured(cell)
    turns = turns if isinstance(turns, list) else []
    return [turn for turn in turns if isinstance(turn, dict) and role_of(turn) == "user"]


def _asking(cell: Any) -> Any:
    """What the last user turn says, whole or in parts. A cell may also be just those parts."""
    if turns := user_turns(cell):
        return _content(turns[-1])
    cell = structured(cell)
    if not isinstance(cell, list):
        return cell
    return cell if all(isinstance(part, dict) and "type" in part for part in cell) else None


def _is_picture_part(part: Any) -> bool:
    # Parquet gives every part the keys of all, so only filled ones count.
    keys = [part.get("type"), *filter(part.get, part)] if isinstance(part, dict) else []
    return any("image" in str(key) or key == "inline_data" for key in keys)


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


def gold_items(cell: Any) -> list[str]:
    """Every item of a list that is one answer, repeats included. An inner list is in brackets."""
    if not isinstance(cell := structured(cell), list):
        return []
    items = [
        f"[{', '.join(gold_items(item))}]"
        if isinstance(item, list)
        else _gold(item, AnswerKind.ANSWERS)
        for item in cell
    ]
    if not all(items):
        raise Rejection(Reason.BAD_GOLD, "its list is one answer, and has an empty item")
    return items


def _gold(cell: Any, answer_kind: AnswerKind) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, WrittenFloat):
        return cell.text
    if isinstance(cell, int | float | Decimal):
        return str(cell)
    if not isinstance(cell, str):
        raise Rejection(Reason.BAD_GOLD, _why_no_text(cell))
    if has_marker(cell):
        return _trim(marked_answer(cell) or "")
    if answer_kind is AnswerKind.ANSWERS:
        return _trim(cell)
    if len(cell) > 200:
        return ""
    is_gold = is_bare_value(cell) if answer_kind is AnswerKind.SOLUTIONS else not is_prose(cell)
    return _trim(cell) if is_gold else ""


def _why_no_text(cell: Any) -> str:
    if isinstance(cell, list):
        return "the answer is a list of lists; if that is one answer, pass --gold-list one"
    inside = "; --answer COL.KEY reaches inside it" * isinstance(cell, dict)
    return f"the answer is a {type(cell).__name__}, not text{inside}"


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
    content = _content(message)
    if isinstance(content, list):
        texts = list(map(_part_text, content))
        if all(isinstance(text, str) for text in texts):
            return "".join(texts)
    return content


def _content(message: dict[str, Any]) -> Any:
    return message.get("content") or message.get("value") or message.get("parts")


def _part_text(part: Any) -> Any:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else None
    return part.get("text") or (part.get("content") if part.get("type") == "text" else None)
