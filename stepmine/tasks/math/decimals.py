"""Decimal literals, and the noise of floats, which is forgiven."""

import re
from collections.abc import Sequence
from fractions import Fraction

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.rounding import ROUNDED_DECIMALS, judge_rounding
from stepmine.tasks.math.tree import Number
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG, any_of, verdict_of

# A float with rounding noise prints 15 digits or more, and gets the wider tolerance. One of 12 to
# 14 digits may be such a float that ends in zeros, and may be off by a single rounding.
_FULL_DIGITS, _NOISE, _MAYBE_NOISE = 15, Fraction(1, 10**11), Fraction(1, 10**9)
_LONG_DIGITS, _ONE_ROUNDING = 12, Fraction(1, 10**14)
# A numerical solver stops sooner, and prints 1.99999998 for 2.
_SOLVERS_DIGITS, _SOLVERS_ERROR = 8, Fraction(1, 10**7)
# The range of floats that stand for zero, such as the 1.2e-16 that sin(pi) gives.
_RESIDUE = (Fraction(1, 10**19), Fraction(1, 10**13))
# Relative noise must not hide a cent, or the last digit of a large integer.
_LARGEST_NOISE = Fraction(1, 1000)
_FLOAT_DIGITS, _FLOAT_EPSILON = 17, Fraction(1, 2**52)

_PLAIN = re.compile(r"-?(?:[0-9]{1,100}(?:\.[0-9]{0,100})?|\.[0-9]{1,100})(?:e[-+][0-9]{1,3})?")


def read_decimal(text: str, *, in_array: bool = False) -> Number:
    """Read `12`, `-0.50` or `1.5e-08`. The caller bounds the length and the exponent."""
    mantissa, _, exponent = text.lower().partition("e")
    whole, point, decimals = mantissa.partition(".")
    if not point and not exponent:
        return Number(Fraction(int(whole)))
    written = len(decimals) - int(exponent or 0)
    decimals = decimals.rstrip("0")
    digits = (whole + decimals).lstrip("-0")
    places = len(decimals) - int(exponent or 0)
    top = int(digits or 0) * (-1 if whole.startswith("-") else 1)
    value = Fraction(top, 10**places) if places > 0 else Fraction(top * 10**-places)
    shown = len(digits.rstrip("0"))
    if in_array and shown > ROUNDED_DECIMALS and abs(value) <= _RESIDUE[1]:
        shown = _FULL_DIGITS  # NumPy cut off the digits that would mark this as noise.
    return Number(value, shown, places, in_array and len(decimals) in (7, 8), written)


def is_plain(text: str) -> bool:
    return _PLAIN.fullmatch(text) is not None


def compare_plain(gold: str, predicted: str) -> Verdict | None:
    """Decide two bare numbers without parsing; None if either is anything else."""
    if not (is_plain(gold) and is_plain(predicted)):
        return None
    if gold.isdigit() and predicted.isdigit():
        return verdict_of(int(gold) == int(predicted))
    first, second = read_decimal(gold), read_decimal(predicted)
    gap = abs(first.value - second.value)
    size = min(abs(first.value), abs(second.value))
    verdict = judge_gap(gap, size, [first, second])
    if verdict is CORRECT or gap > size or (gap >= 1 and "e" not in gold + predicted):
        return verdict
    as_gold = judge_rounding(first, second.value, is_gold=True)
    return any_of([verdict, as_gold, judge_rounding(second, first.value, is_gold=False)])


def judge_gap(
    gap: Fraction, size: Fraction, literals: Sequence[Number], *, constant: bool = True
) -> Verdict:
    """Judge two values that lie `gap` apart, the smaller being of magnitude `size`.

    `literals` are the numbers written in both.
    """
    if not gap:
        return CORRECT
    if any(number.clipped and 2 * gap <= Fraction(10) ** -number.places for number in literals):
        return CORRECT
    if (longest := max(literals, key=lambda number: number.digits, default=None)) is None:
        return WRONG
    verdict = _as_float_noise(gap, size, longest, constant)
    if verdict is WRONG and longest.digits >= _SOLVERS_DIGITS:
        return UNDECIDED if gap < _LARGEST_NOISE and gap <= size * _SOLVERS_ERROR else WRONG
    return verdict


def _as_float_noise(gap: Fraction, size: Fraction, longest: Number, constant: bool) -> Verdict:
    if longest.digits < _LONG_DIGITS:
        return WRONG
    if not size:
        if _RESIDUE[0] <= gap <= _RESIDUE[1]:
            return CORRECT
        return UNDECIDED if gap <= _MAYBE_NOISE else WRONG
    error = gap / size
    if constant and gap >= _LARGEST_NOISE:
        if longest.places < 0:  # As in 1.8446744073709552e+19, whose last digits are not shown.
            return verdict_of(error <= _ONE_ROUNDING)
        return verdict_of(error <= _FLOAT_EPSILON and gap < Fraction(1, 2))
    if longest.digits < _FULL_DIGITS:
        return verdict_of(error <= _ONE_ROUNDING)
    # No float prints as 1.00000000000000000001.
    handwritten = (
        longest.digits > _FLOAT_DIGITS and (gap * Fraction(10) ** longest.places).denominator == 1
    )
    if error <= _NOISE and not handwritten:
        return CORRECT
    return UNDECIDED if error <= _MAYBE_NOISE else WRONG
