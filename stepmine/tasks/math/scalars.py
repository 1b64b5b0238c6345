"""Whether two expressions are equal: exactly, at rising precision, or at many points."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from mpmath import mp

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.decimals import judge_gap
from stepmine.tasks.math.evaluate import Evaluator, TooLarge, Undefined, Value
from stepmine.tasks.math.rounding import judge_rounding, last_place
from stepmine.tasks.math.tree import (
    INFINITY,
    PI,
    ZERO,
    Apply,
    Number,
    Scalar,
    Symbol,
    apply,
    integer,
    negative,
    rename,
    substitute,
    variables,
    walk,
)
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG, any_of, doubt, verdict_of

_BASE_BITS = 128
_MAX_SPAN = 12_000
COUNTERS = frozenset("jklmnNK")  # Variables that are taken to be integers.
_MAX_RENAMED = 3
_CONTINUOUS = frozenset({"x", "y", "z", "t", "theta"})
_ENOUGH_POINTS = 3
_WHOLE_POINTS = 14


class _Gap(NamedTuple):
    gap: Fraction
    size: Fraction
    left_reals: bool = False


_FAR_APART = _Gap(Fraction(1), Fraction(1))


def compare_scalars(gold: Scalar, predicted: Scalar) -> Verdict:
    if gold == predicted:
        return CORRECT
    if infinite_sign(gold) or infinite_sign(predicted):
        if all(infinite_sign(side) or INFINITY not in walk(side) for side in (gold, predicted)):
            return verdict_of(infinite_sign(gold) == infinite_sign(predicted))
        return UNDECIDED
    ours, theirs = variables(gold), variables(predicted)
    if not ours and not theirs:
        try:
            gap, size, _ = _measure(gold, predicted, {})
        except Undefined:
            return UNDECIDED
        literals = _literals(gold, predicted)
        verdict = judge_gap(gap, size, literals)
        has_decimal = any(number.written is not None for number in literals)
        may_be_rounded = gap < 1 or has_decimal or any(map(_is_scientific, (gold, predicted)))
        if verdict is CORRECT or gap >= size or not may_be_rounded:
            return verdict
        return any_of([verdict, *_as_rounded(gold, predicted, gap / (size + gap))])
    verdict = compare_functions(gold, predicted)
    if verdict is not UNDECIDED and _rests_on_a_name(gold, predicted, verdict):
        return UNDECIDED
    if verdict is WRONG and isinstance(gold, Apply):
        forms = _other_parameters(predicted, ours)
        return doubt(any_of(compare_functions(gold, form) for form in forms))
    return verdict


def _as_rounded(gold: Scalar, predicted: Scalar, error: Fraction) -> Iterator[Verdict]:
    """What may be said of two constants that differ by this share, if one is the other rounded."""
    for one, other in ((gold, predicted), (predicted, gold)):
        literal = _coefficient(one)
        if literal is None:
            yield UNDECIDED if _may_be_rounding_error(error, _literals(one)) else WRONG
        elif error * abs(literal.value) <= max(last_place(literal), Fraction(2)):
            try:
                exact = literal.value * real_fraction(other) / real_fraction(one)
            except (Undefined, ZeroDivisionError):
                continue
            yield judge_rounding(literal, exact, is_gold=one is gold)


def _coefficient(tree: Scalar) -> Number | None:
    """The one literal that may have been rounded in `0.5`, `1.33π`, `3.1×10^5` or `67%`."""
    match tree:
        case Number():
            return tree
        case Apply("multiply", (Number() as first, *rest)):
            if _is_scientific(tree) or rest == [Number(Fraction(1, 100))]:
                return replace(first, written=first.written or 0)
            decimals = [n for n in _literals(tree) if n.written is not None]
            return first if decimals == [first] else None
    return None


def _is_scientific(tree: Scalar) -> bool:
    match tree:
        case Apply("multiply", (Number(), Apply("pow", (Number(base), Number())))):
            return base == 10
    return False


def _may_be_rounding_error(error: Fraction, literals: list[Number]) -> bool:
    """Whether a decimal inside an expression, as in `0.333x + 1`, can explain the error."""
    return any(
        error * abs(number.value) <= last_place(number) / (1 if number.digits > 2 else 2)
        for number in literals
        if min(number.places, number.digits) > 1
    )


def _rests_on_a_name(gold: Scalar, predicted: Scalar, verdict: Verdict) -> bool:
    """Whether the verdict takes a name that is not known here, as in `3pcs`, for a product."""
    symbols = [[n for n in walk(side) if isinstance(n, Symbol)] for side in (gold, predicted)]
    ours, theirs = ({symbol.run for symbol in side} - {""} for side in symbols)
    if verdict is CORRECT:
        if any(run.endswith("(") or run in ("dx", "dy") for run in ours ^ theirs):
            return True  # `h(2)` is not `2h`, nor `dy/dx` `y/x`.
        # Two words of the same letters are equal as products.
        return all(any(len(run) > 3 for run in runs) for runs in (ours - theirs, theirs - ours))
    return any(
        symbol.run and symbol not in other
        for own, other in (symbols, symbols[::-1])
        for symbol in own
    )


def _other_parameters(predicted: Scalar, ours: set[str]) -> Iterator[Scalar]:
    """The prediction with its variables renamed, or with `k` shifted in `π/4 + kπ`."""
    theirs = variables(predicted)
    old, new = sorted(theirs - ours), sorted(ours - theirs)
    if len(old) != len(new) or len(old) > _MAX_RENAMED:
        return
    for order in permutations(new):
        renamed = rename(predicted, dict(zip(old, order, strict=True)))
        if old:
            yield renamed
        if len(ours) == 1 and ours <= COUNTERS and PI in walk(renamed):
            (name,) = ours
            for shift in (-2, -1, 1, 2):
                yield substitute(renamed, {name: apply("add", Symbol(name), integer(shift))})


def compare_functions(gold: Scalar, predicted: Scalar) -> Verdict:
    """Compare at sample points where both are real. A difference at positive integers is WRONG."""
    names = variables(gold) | variables(predicted)
    literals = _literals(gold, predicted)
    decimals = [number for number in literals if number.places]
    agreed = agreed_in_reals = differed_outside = 0
    doubtful = rounded = False
    for point, is_whole in _points(names, literals):
        if rounded and not is_whole:
            break  # Near a zero, a rounded coefficient makes any relative error.
        try:
            gap, size, left_reals = _measure(gold, predicted, point)
        except Undefined:
            continue
        verdict = judge_gap(gap, size, literals, constant=False)
        if verdict is CORRECT:
            agreed += 1
            agreed_in_reals += not left_reals
        elif left_reals:
            differed_outside += 1
        elif decimals and _may_be_rounding_error(gap / (size + gap), decimals):
            doubtful = rounded = True
        elif verdict is WRONG and (is_whole or names & _CONTINUOUS):
            return WRONG
        else:
            doubtful = True
    if differed_outside and not agreed:
        return WRONG
    evidence = agreed_in_reals if differed_outside else agreed
    return CORRECT if evidence >= _ENOUGH_POINTS and not doubtful else UNDECIDED


def infinite_sign(tree: Scalar) -> int:
    return (tree == INFINITY) - (tree == negative(INFINITY))


def real_value(tree: Scalar) -> Value:
    """A constant as an mpf, for ordering. Raises Undefined for anything else."""
    if sign := infinite_sign(tree):
        return sign * mp.inf
    if variables(tree):
        raise Undefined
    with mp.workprec(4 * _BASE_BITS):
        evaluator = Evaluator({})
        value = evaluator.inexact(evaluator.value(tree))
    if mp.im(value):
        raise Undefined
    return mp.re(value)


def real_fraction(tree: Scalar) -> Fraction:
    """A finite real constant, to 150 digits or more. Raises Undefined for anything else."""
    if isinstance(tree, Number):
        return tree.value
    if infinite_sign(tree):
        raise Undefined
    value = real_value(tree)
    return _fraction(value) * (-1 if value < 0 else 1)


def is_zero(tree: Scalar) -> bool:
    return compare_functions(ZERO, tree) is CORRECT


def _measure(first: Scalar, second: Scalar, point: Mapping[str, Fraction]) -> _Gap:
    """How far apart two values are. The gap is zero only if it vanishes as precision grows."""
    evaluator = Evaluator(point)
    with mp.workprec(_BASE_BITS):
        try:
            a, b = evaluator.value(first), evaluator.value(second)
        except TooLarge as error:
            if error.node not in (first, second):
                raise
            evaluator.value(second if error.node == first else first)
            return _FAR_APART
        if isinstance(a, Fraction) and isinstance(b, Fraction):
            return _Gap(abs(a - b), min(abs(a), abs(b)), evaluator.left_reals)
        a, b = evaluator.inexact(a), evaluator.inexact(b)
        if evaluator.span > _MAX_SPAN:
            # Too many digits to compare exactly, but huge values that clearly differ are unequal.
            extreme = any(value and 2 * abs(mp.mag(value)) > evaluator.span for value in (a, b))
            if extreme and abs(a - b) > mp.ldexp(abs(a), -16):
                return _FAR_APART
            raise Undefined
    # With twice the span in precision, the smallest term is not lost beside the largest.
    bits = _BASE_BITS + 2 * evaluator.span
    coarse, _ = _gap_at(first, second, evaluator, bits)
    fine, size = _gap_at(first, second, evaluator, 2 * bits)
    if fine <= mp.ldexp(coarse, -bits // 8) or fine <= mp.ldexp(size, -3 * bits // 2):
        fine = mp.zero
    elif abs(fine - coarse) > mp.ldexp(fine, -16):
        raise Undefined
    return _Gap(_fraction(fine), _fraction(size), evaluator.left_reals)


def _gap_at(first: Scalar, second: Scalar, at: Evaluator, bits: int) -> tuple[Value, Value]:
    with mp.workprec(bits):
        a, b = at.inexact(at.value(first)), at.inexact(at.value(second))
        return abs(a - b), min(abs(a), abs(b))


def _fraction(value: Value) -> Fraction:
    mantissa, exponent = value.man_exp
    if abs(exponent) > 100 * _MAX_SPAN:
        raise Undefined
    return Fraction(abs(int(mantissa))) * Fraction(2) ** int(exponent)


def _literals(*trees: Scalar) -> list[Number]:
    return [node for tree in trees for node in walk(tree) if isinstance(node, Number)]


def _points(names: set[str], literals: list[Number]) -> Iterator[tuple[dict[str, Fraction], bool]]:
    """Sample points, each with whether it is of positive integers. Those come first."""
    # |x - 500| differs from 500 - x only beyond 500.
    far = 2 * min(int(max((abs(number.value) for number in literals), default=0)), 10**12)
    for index in range(_WHOLE_POINTS):
        yield {name: Fraction(_samples(name)[index]) for name in names}, True
    yield {name: Fraction(far + _samples(name)[0]) for name in names}, True
    for index, scale in enumerate(("1/7", "1/53", "1/211", "1/1009", "-1/7", "-1/211", "-3", "-1")):
        point = {name: _samples(name)[index] * Fraction(scale) for name in names}
        yield {n: Fraction(round(v) or 1) if n in COUNTERS else v for n, v in point.items()}, False
    yield {name: Fraction(-far - _samples(name)[1]) for name in names}, False


@lru_cache(maxsize=1024)
def _samples(name: str) -> list[int]:
    """A variable's sample values. Twelve consecutive ones cover every residue up to mod 12."""
    generator = random.Random(name.encode("utf-8", "surrogatepass"))
    start = generator.randrange(3, 20)
    return [*generator.sample(range(start, start + 12), 12), 2, generator.randrange(50, 99)]
