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
    "hundred thousandth": 5, "millionth": 6, "整数": 0, "个位": 0, "十分位": 1, "百分位": 2,
    "千分位": 3,
}  # fmt: skip
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "a": 1, "single": 1}
_CHINESE = dict(zip("一二两三四五六", (1, 2, 2, 3, 4, 5, 6), strict=True))
_COUNTS = NUMBER_WORDS | _ORDINALS | _CHINESE

_NEAREST = re.compile(
    r"(?:(?:to (?:the )?|\()(?:nearest|closest) (?:one[ -]|\\)?|精确到 ?|保留)"
    r"((?:ten|hundred)[ -]thousandth|(?:0?\.0{0,8}1|10{0,8})(?![\d位])|[a-z]+|整数|个位|.分位)"
    r"( (?:of (?:an? |one )?)?percent)?"
)
_COUNTED = re.compile(
    r"(?:to|with|keep|using) (?:the |at least |exactly )?(\w{1,8}?)(?:st|nd|rd|th)??"
    r"(?: (?:decimal(?: place| digit|s)|d\.?p\b|(?:places?|digits?) after the decimal)"
    r"| (sig(?:nificant|\.)? ?(?:fig|digit)|s\.f\.))"
    r"|(?:保留|精确到小数点后)(\w)位(有效)?"
)
_ROUGHLY = re.compile(
    r"\b(?:round(?:ed|ing)? (?:to|off|up|down|your|the|it)\b|approximat|estimat|about how)"
)
# Rounding is the task itself, or the question is about what was rounded, or it forbids it.
_NOT_OF_THE_ANSWER = re.compile(
    r"\bround(?:ed|ing)? (?:up|down|each|both|the numbers?"
    r"|(?:off |the \w+ )?[-\d\\])"
    r"|\bestimat|\bconvert [-\d\\]|[把将][\d.]"
    r"|(?:what is|express|write|find|evaluate|calculate|compute|approximate|value of) "
    r"(?:[^a-z\\]|e\^|\\[a-z]*+){1,200}(?:when )?(?:rounded |correct )?to "
    r"|(?:nearest \w+|places?) ?: ?[-\d\\]|possible (?:value|length)|\bbounds?\b|最[大小]是"
    r"|(?:not|n't|without) round"
    r"|distance from [^,.?]* to the nearest \w+ of|from [\d.]+ to the near"
)
_ASKS_ON = re.compile(r"[.?。?] .*(?:\?|\b(?:what|find|how|compute|fraction|exact))|多少")
_PERCENT = re.compile(r"what percent|as a percent|in percent")
_COUNTED_IN = re.compile(r"(?:how many|number of|\bin) ([a-z]+)")
_IN_ORDER = re.compile(
    r"in (?:that|this|increasing|decreasing|ascending|descending) order|in order of"
    r"|从[大小]到[小大]"
    r"|from (?:the )?(?:least|smallest|lowest|greatest|largest|highest) to|依次|respectively\W*$"
)
_BLANK = re.compile(r"(?:\\?_){2,}|\\qquad|\\underline\{(?:[^\w}]|\\quad)*\}|[(（] ?[)）]|▲")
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
    decides = len(named) == 1 and precision.places >= 0 and _is_the_answers(named[precision])
    return Asked(precision, decides, in_order)


def _is_the_answers(phrase: re.Match[str]) -> bool:
    text = phrase.string
    after, near = text[phrase.end() :], text[max(phrase.start() - 2 * _ENDING, 0) :]
    if len(after) > _ENDING or _ASKS_ON.search(after) or _NOT_OF_THE_ANSWER.search(near):
        return False
    # The nearest centimetre is no whole number of metres.
    own = units.measure(phrase[1] or "")
    others = filter(None, map(units.measure, _COUNTED_IN.findall(near)))
    return not own or not any(own != unit and own.dimensions == unit.dimensions for unit in others)


def _precisions(text: str) -> Iterator[tuple[Precision, re.Match[str]]]:
    for match in _NEAREST.finditer(text):
        word = match[1].replace("-", " ").removesuffix("s")
        places = _PLACES.get(word)
        if word[-1:].isdigit():
            places = len(word.partition(".")[2]) or 1 - len(word)
        if places is not None or units.is_unit(match[1]) or word.startswith("percent"):
            yield Precision(places or 0, False, "percent" in match[0]), match
    for match in _COUNTED.finditer(text):
        count = match[1] or match[3]
        places = int(count) if count.isdecimal() and len(count) < 3 else _COUNTS.get(count)
        if places is not None:
            yield Precision(places, bool(match[2] or match[4]), bool(_PERCENT.search(text))), match
