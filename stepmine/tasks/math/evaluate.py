"""The value of an expression: an exact fraction where possible, else mpmath at a set precision.

mpmath's precision is global, so one process must compare on one thread only.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from mpmath import mp

from stepmine.tasks.math.tree import Apply, Number, Scalar, Symbol

Value = Any  # A Fraction, mpf or mpc; mpmath has no annotations.

_MAX_EXACT_BITS = 200_000
_MAX_EXACT_FACTORIAL = 12_000
_MAX_ARGUMENT_BITS = 64  # A larger exponent gives a number whose own exponent fills the memory.


class Undefined(Exception):
    """The expression has no finite value here, or none that can be worked out."""


class TooLarge(Undefined):
    """`node` is too large for any number format."""

    def __init__(self, node: Scalar) -> None:
        self.node = node


@dataclass
class Evaluator:
    """Evaluates at one point, at mpmath's current precision."""

    point: Mapping[str, Fraction]
    span: int = field(default=0, init=False)
    """The largest binary exponent, positive or negative, among the values that were rounded."""
    left_reals: bool = field(default=False, init=False)
    """Whether a root or logarithm of a real number was not real."""

    def value(self, node: Scalar) -> Value:
        match node:
            case Number(value):
                return value
            case Symbol(name):
                return self._constant(name)
        args = [self.value(arg) for arg in node.args]
        try:
            rational = all(isinstance(arg, Fraction) for arg in args)
            if rational and (exact := _exact(node.function, args)) is not None:
                return exact
            result = self._approximate(node, args)
        except (ArithmeticError, ValueError, TypeError) as error:
            raise Undefined from error
        if isinstance(result, Fraction):
            return result
        if not mp.isfinite(result):
            raise Undefined
        if mp.im(result) and not any(mp.im(self.inexact(arg)) for arg in args):
            self.left_reals = True
        return self.inexact(result)

    def inexact(self, value: Value) -> Value:
        if isinstance(value, Fraction):
            top, bottom = value.as_integer_ratio()
            self.span = max(self.span, top.bit_length(), bottom.bit_length())
            return mp.mpf(top) / bottom
        if value:
            self.span = max(self.span, abs(mp.mag(value)))
        return value

    def _constant(self, name: str) -> Value:
        match name:
            case "pi":
                return +mp.pi
            case "e" | "E":
                return +mp.e
            case "i" | "I":
                return mp.j
            case "oo":
                raise Undefined
        return self.point[name]

    def _approximate(self, node: Apply, exact_args: list[Value]) -> Value:
        args = [self.inexact(arg) for arg in exact_args]
        first = args[0]
        match node.function:
            case "add":
                return _without_residue(mp.fsum(args), max(map(abs, args)))
            case "multiply":
                return mp.fprod(args)
            case "negative":
                return -first
            case "reciprocal":
                return 1 / first
            case "abs":
                return abs(first)
            case "max" | "min":
                return max(args) if node.function == "max" else min(args)
            case "log":
                return mp.log(first)
            case "root":
                return _power(node, first, 1 / args[1], _odd_root(1 / exact_args[1]))
            case "power":
                return _power(node, first, args[1], _odd_root(exact_args[1]))
            case "pow":
                return _power(node, first, args[1], None)
        if any(arg and mp.mag(arg) > _MAX_ARGUMENT_BITS for arg in args):
            raise TooLarge(node) if node.function == "factorial" else Undefined
        match node.function:
            case "floor" | "ceiling":
                # log(8)/log(2) must not fall on the wrong side of 3.
                nearest = mp.nint(first)
                snapped = first if _without_residue(first - nearest, 1 + abs(first)) else nearest
                return Fraction(int((mp.floor if node.function == "floor" else mp.ceil)(snapped)))
            case "mod" | "gcd" | "lcm" | "±" | "∓":
                raise Undefined
            case "factorial2":
                return mp.fac2(first)
            case "tanh":
                return 1 - 2 / self.inexact(self.inexact(mp.exp(2 * first)) + 1)
            case "sin" | "cos":
                return _without_residue(getattr(mp, node.function)(first), min(abs(first), 2**32))
        return getattr(mp, node.function)(*args)


def _without_residue(value: Value, scale: Value) -> Value:
    """Zero, if `value` is only what rounding left of terms of size `scale`."""
    return value if abs(value) > mp.ldexp(scale, 16 - mp.prec) else mp.zero


def _odd_root(exponent: Value) -> int | None:
    """The sign of (-1) ** exponent among the reals, if it has one."""
    if isinstance(exponent, Fraction) and exponent.denominator % 2:
        return -1 if exponent.numerator % 2 else 1
    return None


def _power(node: Apply, base: Value, exponent: Value, real_sign: int | None) -> Value:
    if exponent and mp.mag(exponent) > _MAX_ARGUMENT_BITS:
        growing = not mp.im(exponent) and mp.re(exponent) > 0 and abs(base) >= 2
        raise TooLarge(node) if growing else Undefined
    if base and abs(mp.mag(base)) >> _MAX_ARGUMENT_BITS:
        raise Undefined
    if real_sign and not mp.im(base) and mp.re(base) < 0:
        return real_sign * mp.power(-base, exponent)
    return mp.power(base, exponent)


def _exact(function: str, args: list[Fraction]) -> Fraction | None:
    first = args[0]
    whole = [arg.numerator for arg in args if arg.denominator == 1]
    all_whole = len(whole) == len(args)
    match function:
        case "add":
            return sum(args, Fraction(0))
        case "multiply" if sum(map(_bits, args)) <= 2 * _MAX_EXACT_BITS:
            return math.prod(args, start=Fraction(1))
        case "negative":
            return -first
        case "reciprocal":
            return 1 / first
        case "abs":
            return abs(first)
        case "max" | "min":
            return max(args) if function == "max" else min(args)
        case "floor" | "ceiling":
            return Fraction(math.floor(first) if function == "floor" else math.ceil(first))
        case "mod":
            return first % args[1]
        case "pow" | "power" if args[1].denominator == 1:
            if (_bits(first) - 1) * abs(args[1]) <= _MAX_EXACT_BITS:
                return first ** args[1].numerator
        case "gcd" | "lcm" if all_whole:
            return Fraction(math.gcd(*whole) if function == "gcd" else math.lcm(*whole))
        case "factorial" if all_whole and first <= _MAX_EXACT_FACTORIAL:
            return Fraction(math.factorial(whole[0]))
        case "binomial" if all_whole and min(whole[1], whole[0] - whole[1]) * _bits(first) < 10**5:
            return Fraction(0 if whole[1] < 0 <= whole[0] else math.comb(*whole))
    return None


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
