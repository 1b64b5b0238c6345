"""Variants of a question in which its numbers are changed, and a program's code to match."""

import ast
import random
import re
from collections.abc import Mapping
from functools import lru_cache

from stepmine.search.source import parse, spelt_numbers, written_numbers

VARIANTS = 3

_PERCENT = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?) ?(?:\\?%|percent)")
_PLACES = 9
_LARGEST = 1e12

Changes = Mapping[float, float]


@lru_cache(maxsize=1024)
def changed_numbers(question: str, variant: int) -> Changes:
    """A slightly larger number for each in the question, but 0. Whole numbers keep their order.

    A percentage changes in the forms that code gives it too: 20% as 0.2, 1.2 and 0.8.
    """
    # Code is full of twos for other reasons.
    spelt = (number for number in spelt_numbers(question) if number > 2)
    rng, changes, shift = random.Random(question), {}, 0
    for old in sorted(n for n in {*written_numbers(question), *spelt} if 0 < n < _LARGEST):
        more = rng.sample(range(1, VARIANTS + 1 if old < 10 else 10), VARIANTS)[variant]
        if old.is_integer():
            shift += more  # So that each gap between two numbers changes too.
            changes[old] = old + shift
        else:
            changes[old] = round(old + more / 10 ** len(repr(old).partition(".")[2]), _PLACES)
    for old in changes.keys() & set(map(float, _PERCENT.findall(question))):
        for base, sign in ((0, 1), (1, 1), (1, -1)):
            before, after = (round(base + sign * n / 100, _PLACES) for n in (old, changes[old]))
            if not before.is_integer():
                changes.setdefault(before, after)
    return changes


def with_numbers(code: str, changes: Changes) -> str:
    """The code with the changes made, but for indices, exponents and digits to round to."""
    if (module := parse(code)) is None:
        return code
    fixed = {
        inner for node in ast.walk(module) for part in _no_data(node) for inner in ast.walk(part)
    }
    for node in ast.walk(module):
        match node:
            case ast.Constant(bool()):
                pass
            case ast.Constant(int() | float() as old) if old in changes and node not in fixed:
                node.value = type(old)(changes[old])
    try:
        return ast.unparse(module)
    except (RecursionError, ValueError):
        return code


def _no_data(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Subscript(slice=part) | ast.BinOp(_, ast.Pow(), ast.Constant(2) as part):
            return [part]
        case ast.Call(ast.Name("round"), [_, *digits]):
            return digits
    return []
