"""What a cell of the solution column holds: a text, steps, messages, or a list of those."""

import io
import json
import re
import tokenize
from ast import literal_eval
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from stepmine.problems.cells import structured
from stepmine.problems.rows import Reason, Rejection, UnreadableFile, is_blank
from stepmine.problems.solutions import has_marker

Lists = Literal["steps", "texts"]
"""What a list of strings is: the steps of one solution, or whole solutions."""

_LIST_AS_TEXT = re.compile(r"""\s*\[\s*(?:\[\s*)?(?:\{\s*)?["'].*["'}\]]\s*\]\s*""", re.DOTALL)
_AS_STEPS, _AS_TEXTS = 0.5, 0.8
"""Bounds on how often earlier items state an answer, as a share of how often last items do."""


def decoded(cell: Any) -> Any:
    """A list that a file holds as text: in JSON, or as Python or NumPy print it."""
    if not (isinstance(cell, str) and _LIST_AS_TEXT.fullmatch(cell)):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False)
    with suppress(ValueError, SyntaxError, tokenize.TokenError):
        if isinstance(value := structured(cell.strip(), limit=len(cell) + 1), list):
            if not is_strings(value):
                return value
            # NumPy prints no commas, and Python would join such strings into one.
            tokens = tokenize.generate_tokens(io.StringIO(cell).readline)
            return [literal_eval(each.string) for each in tokens if each.type == tokenize.STRING]
    raise Rejection(Reason.BROKEN, "its solution looks like a list, and cannot be read as one")


def is_strings(cell: Any) -> bool:
    """Whether it is a list of strings, some of which may be missing."""
    return isinstance(cell, list) and all(isinstance(item, str | None) for item in cell)


def is_messages(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and all(isinstance(item, dict) for item in cell)


def solutions_in(cell: Any, lists: Lists | None) -> tuple[list[Any], bool]:
    """Each as a text, a list of steps or messages; and whether the cell is a list of them."""
    if is_blank(cell) or not isinstance(cell, list) or is_messages(cell):
        return [cell], False
    if not is_strings(cell) or lists == "texts":
        return cell, True
    if lists is None:
        detail = "it is a list, unlike the file's first rows; pass --lists steps or --lists texts"
        raise Rejection(Reason.MALFORMED, detail)
    return [cell], False


def read_lists_as(cells: Sequence[Any], first_errors: Sequence[Any]) -> tuple[Lists, str] | None:
    """What the lists of strings among a file's first cells are, and why. None if there are none.

    Raises UnreadableFile rather than guess.
    """
    lists = [cell for cell in cells if cell and is_strings(cell)]
    if not lists:
        return None
    if given := [each for each in first_errors if not is_blank(each)]:
        if any(str(each).lstrip().startswith("[") for each in given):
            return "texts", "each row has a list of first errors"
        return "steps", "each row has one first error"
    if not (earlier := [has_marker(item) for each in lists for item in each[:-1]]):
        return "texts", "each has one item"
    early = sum(earlier) / len(earlier)
    late = sum(has_marker(each[-1]) for each in lists) / len(lists)
    evidence = f"{late:.0%} of last items state an answer, and {early:.0%} of the others"
    if late and early <= _AS_STEPS * late:
        return "steps", evidence
    if early and early >= _AS_TEXTS * late:
        return "texts", evidence
    raise UnreadableFile(
        f"its lists could be the steps of one solution, or whole solutions ({evidence}). "
        "Say which with --lists steps or --lists texts."
    )
