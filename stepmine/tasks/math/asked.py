"""What a question asks of its answer's form: a precision, or an order."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from stepmine.tasks.math import units
from stepmine.tasks.math.words import NUMBER_WORDS


class Precision(NamedTuple):
    places: int
    """Decimal places, or with `is_significant` significant digits. The nearest ten has -1."""
    is_significant: bool = False
    of_percent: bool = False


class Asked(NamedTuple):
    precision: Precision | None = None
    decides: bool = False
    """Whether the precision is plainly the final answer's, so that a match at it is correct."""
    in_order: bool = False


ANYTHING = Asked()

_PLACES = {
    "thousand": -3, "hundred": -2, "ten": -1, "whole": 0, "integer": 0, "square": 0, "cubic": 0,
    "tenth": 1, "hundredth": 2, "cent": 2, "penny": 2, "thousandth": 3, "ten thousandth": 4,
    "hundred thousandth": 5, "millionth": 6,
}  # fmt: skip
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "a": 1, "single": 1}
_CHINESE = dict(zip("一二两三四五六", (1, 2, 2, 3, 4, 5, 6), strict=True))
_COUNTS = NUMBER_WORDS | _ORDINALS | _CHINESE

_NEAREST = re.compile(
    r"to (?:the )?(?:nearest|closest) (?:one[ -])?"
    r"((?:ten|hundred)[ -]thousandth|0?\.0{0,8}1|[a-z]+)( (?:of (?:an? |one )?)?percent)?"
)
_COUNTED = re.compile(
    r"(?:to|with|keep|using) (?:the |at least |exactly )?(\w{1,8}?)(?:st|nd|rd|th)??"
    r"(?: (?:decimal(?: place| digit|s)|d\.?p\b|(?:places?|digits?) after the decimal)"
    r"| (sig(?:nificant|\.)? ?(?:fig|digit)|s\.f\.))"
    r"|(?:保留|精确到小数点后)(\w)位(有效)?|精确到 ?(0\.0{0,8}1)"
)
_ROUGHLY = re.compile(
    r"\b(?:round(?:ed|ing)? (?:to|off|up|down|your|the|it)\b|approximat|estimat|about how)"
)
_ROUNDING_IS_THE_TASK = re.compile(
    r"\bround(?:ed|ing)? (?:up|down|each|both|the numbers?|(?:off )?[-\d\\])|\bestimat"
    r"|(?:what is|express|write) (?:[^a-z\\]|\\[a-z]*+){1,200}(?:when )?(?:rounded )?to "
)
_IN_ORDER = re.compile(
    r"in (?:that|this|increasing|decreasing|ascending|descending) order"
    r"|from (?:the )?(?:least|smallest|lowest|greatest|largest|highest) to"
)
_BLANK = re.compile(r"(?:\\?_){3,}|\\qquad|\\underline\{[^\w}]*\}")
_DRAWING = re.compile(r"\[asy\].*", re.DOTALL)
_ENDING = 160
"""A precision that is named earlier than so many characters from the end may be a definition's."""


def asked_by(question: str) -> Asked:
    text = " ".join(_DRAWING.sub("", question).lower().replace("$", "").split())
    in_order = len(_BLANK.findall(text)) > 1 or bool(_IN_ORDER.search(text))
    named = dict(_precisions(text))
    if not named:
        return Asked(Precision(0) if _ROUGHLY.search(text) else None, False, in_order)
    precision = min(named)
    is_final = len(named) == 1 and len(text) - named[precision] <= _ENDING
    decides = is_final and precision.places >= 0 and not _ROUNDING_IS_THE_TASK.search(text[-1000:])
    return Asked(precision, decides, in_order)


def _precisions(text: str) -> Iterator[tuple[Precision, int]]:
    """Each precision that is named, and where its words end."""
    for match in _NEAREST.finditer(text):
        word = match[1].replace("-", " ").removesuffix("s")
        places = len(word.partition(".")[2]) if "." in word else _PLACES.get(word)
        if places is not None or units.is_unit(match[1]) or word.startswith("percent"):
            yield Precision(places or 0, False, "percent" in match[0]), match.end()
    for match in _COUNTED.finditer(text):
        count = match[1] or match[3] or str(len(match[5]) - 2)
        places = int(count) if count.isdecimal() and len(count) < 3 else _COUNTS.get(count)
        if places is not None:
            yield Precision(places, bool(match[2] or match[4]), "percent" in text), match.end()
