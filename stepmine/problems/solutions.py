"""The final answer that a worked solution points out."""

import re
from typing import Any

from stepmine.formats.boxed import last_boxed
from stepmine.problems.rows import Reason, Rejection

_MARKERS = ("\\boxed", "####", "\\fbox", "nswer is", "inal answer:")
_ANSWER_IS = re.compile(r"(?:[Ff]inal answer(?: is)?:|[Aa]nswer is:)\s*(.+)")
_FINAL_ANSWER_IS = re.compile(r"[Ff]inal answer is:?\s*(.+)")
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
_MAX_BOXES = 20
_DECORATION = re.compile(r"\\(?:text|math)[a-z]*|\\[dt](?=frac)|\\[ ,!;]|[\s{}$()]|\.$|^0+(?=\d)")


def has_marker(cell: Any) -> bool:
    """Whether the cell is a worked solution that points out its final answer."""
    if isinstance(cell, list) and cell:  # Several solutions, or a chat.
        cell = str(cell[-1])
    return isinstance(cell, str) and any(marker in cell for marker in _MARKERS)


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(_TEXT_COMMAND.sub("", text.strip())))


def is_bare_value(text: str) -> bool:
    return not _WORKING.search(_TEXT_COMMAND.sub("", text.strip()))


def boxes_differ(solution: str) -> bool:
    """Whether it boxes a value that its last box does not repeat."""
    if solution.count("\\boxed") < 2:
        return False
    boxes = [last_boxed(f"\\boxed{rest}") for rest in solution.split("\\boxed")[1:]]
    values = [_DECORATION.sub("", box) for box in boxes if box]
    # A last box such as `3, 4` or `(B) 6` sums up the earlier ones.
    return any(
        not re.search(rf"(?<![\d.-]){re.escape(value)}(?!\d)", values[-1])
        for value in set(values[-_MAX_BOXES:])
    )


def marked_answer(solution: str) -> str | None:
    # Earlier in a solution, `####` is a Markdown heading.
    stated = _stated_answer(solution.rstrip().rpartition("\n")[2])
    box = solution.rfind("\\boxed")
    if stated is not None and not (box >= 0 and is_prose(stated)):
        return stated
    if box > 0 and solution.rfind("\\boxed", max(0, box - 200), box) >= 0:
        pair = _BOXES_SIDE_BY_SIDE.search(solution[-1000:])
        if pair and pair[1] != pair[2]:
            detail = f"the solution ends in several boxes, {pair[1]} and {pair[2]}; give one answer"
            raise Rejection(Reason.BAD_GOLD, detail)
    if (boxed := last_boxed(solution[max(box, 0) :])) is not None:
        return boxed
    numbers = _STATED_NUMBER.findall(solution)
    return numbers[-1] if numbers else None


def stated_answer(last_step: str) -> str | None:
    """The answer of a solution with no box: after `####` or "the answer is", in its last line."""
    line = last_step.rstrip().rpartition("\n")[2]
    numbers = _STATED_NUMBER.findall(line)
    found = _FINAL_ANSWER_IS.search(line) or _ANSWER_IS.search(line)
    answer = (_stated_answer(f"Final answer: {found[1]}") if found else _stated_answer(line)) or ""
    if not answer.strip() or is_prose(answer):
        return numbers[-1] if numbers else None
    return answer.strip()


def _stated_answer(line: str) -> str | None:
    stated = "nswer" in line and _ANSWER_IS.search(line)
    if stated and not has_marker(stated[1]) and stated[1].count("{") == stated[1].count("}"):
        answer = stated[1].removesuffix("I hope it is correct.").rstrip().removesuffix(".")
        return answer.removeprefix("**").removesuffix("**")  # Markdown's bold.
    if (
        "####" in line
        and "\\boxed" not in line
        and not has_marker(hashed := line.rpartition("####")[2])
    ):
        return hashed
    return None
