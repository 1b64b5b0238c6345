"""Several options or statements chosen together: `BD`, `B, D`, `(1)(3)(4)`."""

import math
import re

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.tree import Apply, Group, Number, Selection, Symbol, Tree, Words
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG, doubt

_NUMBERED = re.compile(r"\([1-9]\)(?: ?(?:,|,? ?and)? ?\([1-9]\))+")
_LETTERS = re.compile(r"[A-H](?: ?[A-H])+")


def read_selection(text: str) -> Selection | None:
    if not _NUMBERED.fullmatch(text):
        return None
    numbers = tuple(map(int, re.findall(r"\d", text)))
    return Selection(numbers) if len(set(numbers)) == len(numbers) else None


def is_option(item: Tree) -> bool:
    return isinstance(item, Symbol) and len(item.name) == 1 and item.name in "ABCDEFGH"


def compare_selections(gold: Tree, predicted: Tree) -> Verdict | None:
    """None unless one of the two is several choices that are written together."""
    verdict = _selections(gold, predicted)
    is_either = any(isinstance(side, Group) and side.has_or for side in (gold, predicted))
    return doubt(verdict) if verdict and is_either else verdict


def _selections(gold: Tree, predicted: Tree) -> Verdict | None:
    for one, other in ((gold, predicted), (predicted, gold)):
        if isinstance(one, Selection):
            return _numbers(one.numbers, other)
    if isinstance(gold, Words) == isinstance(predicted, Words):
        return None
    ours, theirs = _letters(gold), _letters(predicted)
    return _compare(ours, theirs) if ours and theirs else None


def _compare(ours: tuple[object, ...], theirs: tuple[object, ...]) -> Verdict:
    """Another order is in doubt, because the question may ask for a ranking."""
    return CORRECT if ours == theirs else UNDECIDED if set(ours) == set(theirs) else WRONG


def _numbers(numbers: tuple[int, ...], other: Tree) -> Verdict:
    match other:
        case Selection(theirs):
            return _compare(numbers, theirs)
        case Group(_, items) if all(isinstance(item, Number) for item in items):
            return _compare(numbers, tuple(n.value for n in items if isinstance(n, Number)))
        case Number(value):  # The brackets may be a product's, or may have been left out.
            spelt = int("".join(map(str, numbers)))
            return UNDECIDED if value in (math.prod(numbers), spelt) else WRONG
    return UNDECIDED


def _letters(item: Tree) -> tuple[str, ...]:
    match item:
        case Words(text) if _LETTERS.fullmatch(text):
            return tuple(text.replace(" ", ""))
        case Symbol(name) if is_option(item):
            return (name,)
        case Group("" | "{}" | "[]" | "()", parts) | Apply("multiply", parts):
            names = [part.name for part in parts if isinstance(part, Symbol) and is_option(part)]
            return tuple(names) if len(names) == len(parts) else ()
    return ()
