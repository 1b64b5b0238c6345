"""Comparing two answers in the light of what their question asks."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.asked import Asked, Precision
from stepmine.tasks.math.compare import compare
from stepmine.tasks.math.evaluate import Undefined
from stepmine.tasks.math.scalars import real_fraction
from stepmine.tasks.math.tree import Group, Number, Scalar, Symbol, Tree, map_scalars
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED

_TIE = Fraction(1, 10**9)  # The float 2.675 is a little less than 2.675.


def compare_as_asked(gold: Tree, predicted: Tree, asked: Asked) -> Verdict:
    if asked.in_order and isinstance(gold, Group) and not gold.brackets:
        gold = replace(gold, may_be_ordered=True)
    verdict = compare(gold, predicted)
    if verdict is CORRECT or not asked.precision:
        return verdict
    ours, theirs = (map_scalars(t, partial(_rounded, asked.precision)) for t in (gold, predicted))
    if compare(ours, theirs) is not CORRECT:
        return verdict
    if compare(ours, gold) is CORRECT:
        return CORRECT if asked.decides else UNDECIDED
    # The gold is finer than asked. If it is a short number, the precision was not meant for it.
    if verdict is UNDECIDED:
        return CORRECT if asked.decides and _is_endless(gold) else UNDECIDED
    return UNDECIDED if compare(theirs, predicted) is CORRECT else verdict


def _is_endless(gold: Tree) -> bool:
    return compare(map_scalars(gold, partial(_rounded, Precision(3))), gold) is not CORRECT


def _rounded(precision: Precision, tree: Scalar) -> Scalar:
    """A real constant, rounded half away from zero. What would vanish stays as it is."""
    if tree == Symbol("E"):  # An option's letter.
        return tree
    try:
        value = real_fraction(tree)
    except Undefined:
        return tree
    places, size = precision.places, abs(value)
    if precision.is_significant and size:
        places -= 1 + math.floor(math.log10(size.numerator) - math.log10(size.denominator))
    elif precision.of_percent and size < 1:
        places += 2
    unit = Fraction(10) ** -places
    units = math.floor(size / unit + Fraction(1, 2) + _TIE)
    return Number(units * unit * (1 if value > 0 else -1)) if units else tree
