"""The answer of a whole solution that ends in a box."""

import re
from typing import NamedTuple

from stepmine.tasks.math import units
from stepmine.tasks.math.notation import closing_brace

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_WORD = re.compile(r"(?<![\\A-Za-z])(?!and\b|or\b)[A-Za-z]{2,}|[一-鿿]")
_TEXT = re.compile(r"\\text\s*\{[^{}]*\}")
_MARKUP = re.compile(
    r"\$|\*\*|\\[()\[\] ,]|\\(?:q?quad|(?:black)?square|Box|qed)\b|\\(?:begin|end)\{[a-z]+\*?\}"
    r"|</?\|?\w+\|?>|I hope it is correct"
)
_NAME = re.compile(r"\b([A-Za-z](?:_\{?\w\}?)?) ?= *$")
_JOINER = re.compile(r"(?:[\s,;、，或和]|\n *[-*] |\\text\s*\{|\}|and|or)*")
_OPENS = re.compile(
    r"(?:[=:：.,，是为得]|\\approx|\n *[-*]|(?<!\\)\b(?!(?:and|also)\b)[A-Za-z]{2,})\s*$"
)
_QUALIFIED = re.compile(r"(?:[<>!]=|不是)\s*$")
_SECOND_THOUGHT = re.compile(r"\b(?:wait|hmm+|but|however|actually|mistake|false|again)\b", re.I)
_NEARBY = 200


class _Box(NamedTuple):
    lead: str
    """The text since the box before it, without markup."""
    content: str


class Boxed(NamedTuple):
    answer: str
    """The last box, with any that are listed beside it."""
    with_earlier: str | None
    """All boxes, if there are others. They may be the other parts of the answer."""


def boxed_answer(text: str) -> Boxed | None:
    """None unless words lead up to the last box, and nothing beside it changes what it says."""
    boxes: list[_Box] = []
    position = 0
    while (box := _BOX.search(text, position)) and (end := closing_brace(text, box.end())):
        boxes.append(_Box(_MARKUP.sub(" ", text[position : box.start()]), text[box.end() : end]))
        position = end + 1
    if box or not boxes or (unit := _unit_in(text[position:])) is None:
        return None
    first = len(boxes) - 1
    while first and _JOINER.fullmatch(_NAME.sub("", boxes[first].lead[:_NEARBY])):
        first -= 1
    if not _leads_up(boxes[first].lead, "".join(box.lead for box in boxes[: first + 1])):
        return None
    answer, every = _listed(boxes[first:]), _listed(boxes)
    is_beside_another = first and every != answer and not re.search(r"\.\s", boxes[first].lead)
    return None if is_beside_another else Boxed(answer + unit, every if every != answer else None)


def _listed(boxes: list[_Box]) -> str:
    if len({box.content for box in boxes}) == 1:
        return boxes[0].content
    names = [_NAME.search(box.lead[-_NEARBY:]) for box in boxes]
    pairs = zip(names, boxes, strict=True)
    return ", ".join(f"{name[1]}={box.content}" if name else box.content for name, box in pairs)


def _leads_up(lead: str, before: str) -> bool:
    """Not if a sign or a word such as "least" stands before the box."""
    ending = lead[-_NEARBY:]
    is_qualified = _QUALIFIED.search(ending) or units.HEDGES.fullmatch("".join(ending.split()[-1:]))
    return (
        bool(_OPENS.search(ending))
        and not is_qualified
        and len(_WORD.findall(_TEXT.sub("", before))) > 1
    )


def _unit_in(tail: str) -> str | None:
    """Any unit that follows the last box. None if what follows may change its value."""
    if len(tail) > _NEARBY or re.match(r"[A-Za-zπ]", tail):
        return None
    tail = _MARKUP.sub(" ", tail)
    has_value = re.search(r"[\d%+*/^=<>]|\\[a-z]", tail)
    is_doubted = units.HEDGES.search(tail) or _SECOND_THOUGHT.search(tail)
    if has_value or is_doubted or any(word in tail for word in units.MULTIPLIERS):
        return None
    words = " ".join(re.findall("[a-z]+", tail.partition(".")[0])[:2])
    return f" \\text{{{words}}}" if not words.startswith("in ") and units.measure(words) else ""
