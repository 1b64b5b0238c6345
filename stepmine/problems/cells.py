"""The question and the golds inside a row's cells."""

import ast
import re
import warnings
from contextlib import suppress
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from stepmine.problems.json_rows import WrittenFloat
from stepmine.problems.rows import Reason, Rejection, is_blank
from stepmine.prompts.boxed import last_boxed

# What DAPO and verl wrap around a question. It asks for another answer format than ours.
_PREAMBLE = re.compile(
    r"Solve the following math problem step by step\. The last line of your response "
    r".{0,200}?is the answer to the problem\.\s+",
    re.DOTALL,
)
_POSTSCRIPT = re.compile(
    r'Remember to put your answer on its own line after "Answer:"\.$'
    r'|Let\'s think step by step and output the final answer (after "####"|within \\boxed\{\})\.$'
    r"|Please reason step by step, and put your final answer within \\boxed\{\}\.$"
)
_MARKERS = ("\\boxed", "####", "\\fbox", "nswer is", "inal answer:")
_ANSWER_IS = re.compile(r"(?:[Ff]inal answer(?: is)?:|[Aa]nswer is:)\s*(.+)")
_STATED_NUMBER = re.compile(r"(?:####\s*|nswer is )(-?\$?\d(?:[\d,./]*\d)?)\.? *$", re.MULTILINE)
_BOX = r"\\(?:boxed|fbox)\s*(?:\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})"
_BOXES_SIDE_BY_SIDE = re.compile(
    rf"({_BOX})(?:[\s$,]|\\[][() ]|\\q?quad|\\text\{{|\}}|and|or|\w(?:_\w)?\s*=){{1,20}}({_BOX})"
    r"(?!.*\\(?:boxed|fbox))",
    re.DOTALL,
)
_PROSE = re.compile(r"(?<!\\)\b[^\W\d_]{2,}[,.]? [^\W\d_]+ [^\W\d_]{2,}|\n|\. [A-Z]")
_WORKING = re.compile(r"(?<!,)\s|=|\.$|^[A-Za-z]{2,}$")
_TEXT_COMMAND = re.compile(r"\\(?:text|mbox)\w*\s*\{[^{}]*\}")
_QUOTED_LITERAL = re.compile(r"""\[?[\[{]\s*["']""")
_SPOKEN_BY = {"user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant"}


class Holds(Enum):
    """What an answer column holds, which decides whether a cell with no marker is a gold."""

    ANSWERS = auto()
    """It is."""
    EITHER = auto()
    """It is, unless it is prose. This is a column that is only named like one of solutions."""
    SOLUTIONS = auto()
    """It is only if it is one bare value, for most cells here do mark their answer."""


def structured(cell: Any) -> Any:
    """A list or mapping that a CSV file holds as text, as in `['2']`. Other cells stay as is."""
    if isinstance(cell, str) and len(cell) < 200_000 and _QUOTED_LITERAL.match(cell):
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
    text = cell.replace("\r\n", "\n").strip()
    if preamble := _PREAMBLE.match(text):
        text = text[preamble.end() :]
    if text.endswith(('".', "}.")) and (postscript := _POSTSCRIPT.search(text)):
        text = text[: postscript.start()].rstrip()
    return text


def has_marker(cell: Any) -> bool:
    """Whether the cell is a worked solution that points out its final answer."""
    if isinstance(cell, list) and cell:  # Several solutions, or a chat.
        cell = str(cell[-1])
    return isinstance(cell, str) and any(marker in cell for marker in _MARKERS)


def gold_texts(cell: Any, holds: Holds) -> list[str]:
    """The accepted golds in a cell, as written."""
    cell = _turn(structured(cell), "assistant")
    if not isinstance(cell, list):
        return [gold] if (gold := _gold(cell, holds)) else []
    golds = list(dict.fromkeys(filter(None, (_gold(item, holds) for item in cell))))
    # Several solutions to one problem are not several right answers.
    return golds if holds is Holds.ANSWERS else golds[:1]


def _gold(cell: Any, holds: Holds) -> str:
    if is_blank(cell):
        return ""
    if isinstance(cell, WrittenFloat):
        return cell.text
    if isinstance(cell, int | float | Decimal):
        return str(cell)
    if not isinstance(cell, str):
        raise Rejection(Reason.BAD_GOLD, f"the answer is a {type(cell).__name__}, not text")
    if has_marker(cell):
        return _trim(_marked_answer(cell) or "")
    if holds is Holds.ANSWERS:
        return _trim(cell)
    sign = _WORKING if holds is Holds.SOLUTIONS else _PROSE
    return (
        "" if len(cell) > 200 or sign.search(_TEXT_COMMAND.sub("", cell.strip())) else _trim(cell)
    )


def _marked_answer(solution: str) -> str | None:
    last_line = solution.rstrip().rpartition("\n")[2]
    stated = "nswer" in last_line and _ANSWER_IS.search(last_line)
    if stated and not has_marker(stated[1]) and stated[1].count("{") == stated[1].count("}"):
        return stated[1].removesuffix("I hope it is correct.").rstrip().removesuffix(".")
    # Earlier in a solution, `####` is a Markdown heading.
    if "####" in last_line and not has_marker(hashed := last_line.rpartition("####")[2]):
        return hashed
    box = solution.rfind("\\boxed")
    if box > 0 and solution.rfind("\\boxed", max(0, box - 200), box) >= 0:
        pair = _BOXES_SIDE_BY_SIDE.search(solution[-1000:])
        if pair and pair[1] != pair[2]:
            detail = f"the solution ends in several boxes, {pair[1]} and {pair[2]}; give one answer"
            raise Rejection(Reason.BAD_GOLD, detail)
    if (boxed := last_boxed(solution[max(box, 0) :])) is not None:
        return boxed
    numbers = _STATED_NUMBER.findall(solution)
    return numbers[-1] if numbers else None


def _trim(gold: str) -> str:
    # A leading tab or form feed may be what JSON made of `\tfrac` or `\frac`; the grader mends it.
    gold = gold.rstrip().lstrip(" \n\xa0")
    return gold if gold[1:].startswith(("frac", "rac", "ext", "heta", "an")) else gold.lstrip()


def _turn(cell: Any, speaker: str) -> Any:
    """The last thing that `speaker` says, if the cell is a chat, and else the cell."""
    if not (isinstance(cell, list) and cell and all(isinstance(turn, dict) for turn in cell)):
        return cell
    for turn in reversed(cell):
        if _SPOKEN_BY.get(str(turn.get("role") or turn.get("from"))) == speaker:
            return turn.get("content") or turn.get("value")
    return None
