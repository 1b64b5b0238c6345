"""The answer of a whole solution that ends in a box."""

import re

from stepmine.tasks.math import units
from stepmine.tasks.math.notation import closing_brace

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_WORD = re.compile(r"(?<![\\A-Za-z])(?!and\b|or\b)[A-Za-z]{2,}|[一-鿿]")
_TEXT = re.compile(r"\\text\s*\{[^{}]*\}")
_JOINER = re.compile(r"(?:[\s$,;]|\\[()\[\] ,]|\\q?quad|\\text\s*\{|\}|and|or|[a-z] ?=)*")
_LONGEST_TAIL = 200


def boxed_answers(text: str) -> list[str]:
    """The last box, with any that are listed beside it; then all boxes, if there are others.

    There are none unless words lead up to the last box, and nothing after it takes it back.
    """
    spans: list[tuple[int, int, int]] = []
    position = 0
    while (box := _BOX.search(text, position)) and (end := closing_brace(text, box.end())):
        spans.append((box.start(), box.end(), end))
        position = end + 1
    if box or not spans or _may_take_back(text[position:]):
        return []
    first = len(spans) - 1
    while first and _JOINER.fullmatch(text, spans[first - 1][2] + 1, spans[first][0]):
        first -= 1
    if len(_WORD.findall(_TEXT.sub("", text[: spans[first][0]]))) < 2:
        return []
    contents = [text[start:end] for _, start, end in spans]
    answers = (", ".join(dict.fromkeys(boxes)) for boxes in (contents[first:], contents))
    return list(dict.fromkeys(answers))


def _may_take_back(tail: str) -> bool:
    tail = tail.replace("I hope it is correct", "")
    has_value = bool(re.search(r"[\d%+*/^=<>]|\\[a-z]", tail))
    is_scaled = any(word in tail for word in units.MULTIPLIERS)
    return len(tail) > _LONGEST_TAIL or has_value or is_scaled or bool(units.HEDGES.search(tail))
