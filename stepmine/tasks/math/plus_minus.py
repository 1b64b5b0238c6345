"""Write `1 ± x` out as the list of its values."""

from collections.abc import Sequence
from itertools import product
from math import prod

from stepmine.tasks.math.tree import (
    Apply,
    Group,
    Quantity,
    Relation,
    Tree,
    UnreadableAnswer,
    apply,
    negative,
    scalar,
)

_MAX_VALUES = 16


def expand(answer: Tree, *, tied: bool) -> Tree:
    """Signs vary independently, unless a ∓ has tied them together."""
    if tied:
        values = [value for sign in ("+", "-") for value in _values(answer, sign)]
    else:
        values = _values(answer, "+-")
    return values[0] if len(values) == 1 else Group("", tuple(values))


def _values(tree: Tree, signs: str) -> list[Tree]:
    match tree:
        case Apply("±" | "∓" as function, (operand,)):
            keep = "+" if function == "±" else "-"
            values = _values(operand, signs)
            _check_count(len(values) * len(signs))
            return [v if sign == keep else negative(v) for v in values for sign in signs]
        case Apply(function, args):
            return [apply(function, *chosen) for chosen in _choices(args, signs)]
        case Quantity(amount, unit):
            return [Quantity(scalar(value), unit) for value in _values(amount, signs)]
        case Relation(sides, relations):
            return [Relation(chosen, relations) for chosen in _choices(sides, signs)]
        case Group("" | "{}" as brackets, items):
            return [Group(brackets, tuple(v for item in items for v in _values(item, signs)))]
        case Group(brackets, items):
            return [Group(brackets, chosen) for chosen in _choices(items, signs)]
    return [tree]


def _choices(parts: Sequence[Tree], signs: str) -> list[tuple[Tree, ...]]:
    options = [_values(part, signs) for part in parts]
    _check_count(prod(map(len, options)))
    return list(product(*options))


def _check_count(values: int) -> None:
    if values > _MAX_VALUES:
        raise UnreadableAnswer(f"its ± signs stand for more than {_MAX_VALUES} values")
