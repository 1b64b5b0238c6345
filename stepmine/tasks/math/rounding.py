"""Whether one number is another, rounded. That is never shown to be wrong."""

import math
from fractions import Fraction

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.tree import Number
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG

ROUNDED_DECIMALS = 5
"""A gold with so many significant decimals is taken to be rounded."""
_TELLING_DIGITS = 3
_HALF = Fraction(1, 2) + Fraction(1, 10**9)  # A tie may lie a float's noise to either side.
_SCHOOL_PI = Fraction(3.14 / math.pi)  # What taking 3.14 for π does to an area.
_LEAST_WHOLE, _LEAST_ROUNDED_OFF = 10, Fraction(1, 100)


def judge_rounding(literal: Number, exact: Fraction, *, is_gold: bool) -> Verdict:
    """Whether `literal` is `exact` rounded: CORRECT if it is a gold that plainly was rounded."""
    gap = abs(literal.value - exact)
    if literal.written is not None and literal.value:
        unit = last_place(literal)
        if gap <= unit * _HALF:
            return CORRECT if is_gold and _is_plainly_rounded(literal, exact) else UNDECIDED
        is_full = literal.digits >= _TELLING_DIGITS and literal.places == literal.written
        if is_full and gap < unit and abs(literal.value) < abs(exact):
            return UNDECIDED  # It was cut off, as 0.666 is.
    if exact and abs(literal.value / exact - _SCHOOL_PI) < Fraction(1, 10**9):
        return UNDECIDED
    is_whole = literal.value.denominator == 1 and abs(literal.value) >= _LEAST_WHOLE
    if is_whole and _LEAST_ROUNDED_OFF <= gap <= _HALF:
        # A whole gold is mostly exact. It is in doubt only against a value that has no end.
        return UNDECIDED if not is_gold or _never_ends(exact) else WRONG
    return WRONG


def last_place(literal: Number) -> Fraction:
    return Fraction(10) ** -(literal.written or 0)


def _is_plainly_rounded(gold: Number, exact: Fraction) -> bool:
    if min(gold.digits, gold.places) >= ROUNDED_DECIMALS:
        return 2 * abs(gold.value - exact) <= Fraction(1, 10**gold.places)
    meant = _simple_fraction(gold.value, gold.places)
    if meant is None or gold.digits < _TELLING_DIGITS:
        return False
    return 20 * abs(meant - exact) <= Fraction(1, 10**gold.places)  # Right in one more place.


def _simple_fraction(value: Fraction, places: int) -> Fraction | None:
    """The 3/7 behind 0.429. Only about 3% of all decimals lie that near so simple a fraction."""
    if places < 2:
        return None
    simple = value.limit_denominator(math.isqrt(10 ** (places - 1)))
    return simple if 0 < 2 * abs(simple - value) * 10**places <= 1 else None


def _never_ends(value: Fraction) -> bool:
    """True of 100/3, and of 33.33, which stands for it."""
    for places in range(ROUNDED_DECIMALS):
        if abs(value - round(value, places)) < Fraction(1, 10**9):
            return _simple_fraction(round(value, places), places) is not None
    return True
