"""Numbers that come with something: a unit, a base, a time of day, or other terms of a ratio."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from stepmine.schemas.records import Verdict
from stepmine.tasks.math import tree, units
from stepmine.tasks.math.evaluate import Undefined
from stepmine.tasks.math.scalars import compare_scalars, real_value
from stepmine.tasks.math.tree import (
    Apply,
    Clock,
    Number,
    Numeral,
    Quantity,
    Ratio,
    Scalar,
    Symbol,
    Tree,
    Words,
    apply,
    integer,
)
from stepmine.tasks.math.verdicts import (
    CORRECT,
    UNDECIDED,
    WRONG,
    all_of,
    any_of,
    doubt,
    verdict_of,
)

_PERCENT, _DEGREES, _RADIANS = map(units.measure, ("%", "°", "rad"))
_TEMPERATURES = {units.measure("celsius"), units.measure("fahrenheit")}


def compare_quantities(gold: Quantity | Scalar, predicted: Quantity | Scalar) -> Verdict:
    """A unit may be left out on either side. The same amount in another unit is in doubt."""
    (a, unit_a), (b, unit_b) = _split(gold), _split(predicted)
    amounts = compare_scalars(a, b)
    first, second = units.measure(unit_a), units.measure(unit_b)
    factors = units.factor(unit_a), units.factor(unit_b)
    if factors[0] != factors[1]:
        values = compare_scalars(_scaled(a, factors[0]), _scaled(b, factors[1]))
        if _PERCENT not in (first, second):
            return any_of([values, doubt(amounts)])
        if unit_a and unit_b:
            return WRONG if first and second else doubt(amounts)
        return any_of([amounts, values])
    if _DEGREES in (first, second) and {first, second} & {None, _RADIANS}:
        degrees, radians = (a, b) if first == _DEGREES else (b, a)
        turned = tree.divide(apply("multiply", degrees, tree.PI), integer(180))
        if amounts is WRONG and compare_scalars(turned, radians) is not WRONG:
            return UNDECIDED
    physical = [unit for unit in (first, second) if unit and units.is_physical(unit)]
    if amounts is WRONG and physical and not (unit_a and unit_b):
        size = physical[0].size  # `12 μC` may be printed as 1.2e-05.
        return doubt(compare_scalars(*((_scaled(a, size), b) if first else (a, _scaled(b, size)))))
    if not unit_a or not unit_b or _nouns(unit_a) == _nouns(unit_b):
        return amounts
    if not first or not second:
        return doubt(amounts)  # `ways` may be `arrangements`.
    if first == second:
        return amounts
    if first.dimensions == second.dimensions:
        return doubt(compare_scalars(_scaled(a, first.size), _scaled(b, second.size)))
    dimensions = first.dimensions + second.dimensions
    if physical and (len(dimensions) > 2 or {"kelvin", "hertz"} & {name for name, _ in dimensions}):
        return UNDECIDED  # `N m` is `J`, `1/s` is `Hz`, and 300 K is 26.85 °C.
    # `$5 per hour` may be `$5`, and `units` may stand for any unit.
    shared = set(first.dimensions) & set(second.dimensions)
    generic = ("unit" in unit_a) != ("unit" in unit_b)
    rate = shared and len(first.dimensions) != len(second.dimensions)
    temperature = _DEGREES in (first, second) and {first, second} & _TEMPERATURES
    return doubt(amounts) if rate or generic or temperature else WRONG


def may_be_one_value(items: Sequence[Tree]) -> bool:
    """Whether a list may be parts, as in `5 feet, 6 inches`, or a value and its rounding."""
    kinds = {units.measure(i.unit) or tuple(_nouns(i.unit)) for i in items if type(i) is Quantity}
    if len(kinds) > 1:
        return True
    match items:
        case [Apply() | Symbol() as exact, Number(value, places=places)] if places > 1:
            with suppress(Undefined):
                return abs(float(real_value(exact) - real_value(Number(value)))) < 0.1**places
    return False


def compare_numerals(numeral: Numeral, other: Tree) -> Verdict:
    """The base may be left out. The same number in another base is in doubt."""
    if isinstance(other, Numeral):
        equal = _value(numeral) == _value(other)
        return verdict_of(equal) if numeral.base == other.base else doubt(verdict_of(equal))
    if spelling(other).upper() == numeral.digits:
        return CORRECT
    if not tree.is_scalar(other):
        return UNDECIDED
    verdicts = [doubt(compare_scalars(Number(_value(numeral)), other))]
    if not any(digit.isalpha() for digit in numeral.digits):
        verdicts.append(compare_scalars(Number(Fraction(numeral.digits)), other))
    return any_of(verdicts)


def compare_clocks(clock: Clock, other: Tree) -> Verdict:
    """`4:30` is a time or a ratio. `a.m.` and `p.m.` may be left out."""
    if isinstance(other, Clock):
        if clock.minute == other.minute and clock.hour % 12 == other.hour % 12:
            halves = {_half(clock), _half(other)}
            if "" not in halves:
                return verdict_of(len(halves) == 1)
            return CORRECT if clock.hour == other.hour else UNDECIDED
        proportional = clock.hour * other.minute == clock.minute * other.hour != 0
        return UNDECIDED if proportional and not clock.half + other.half else WRONG
    if isinstance(other, Number) and clock.half and not clock.minute:
        if other.value == clock.hour:
            return CORRECT
        return WRONG if (other.value - clock.hour) % 12 else UNDECIDED
    if clock.half or not clock.minute or not (tree.is_scalar(other) or isinstance(other, Ratio)):
        return UNDECIDED
    verdict = compare_ratios(Ratio((integer(clock.hour), integer(clock.minute))), other)
    return verdict if isinstance(other, Ratio) else UNDECIDED


def compare_ratios(ratio: Ratio, other: Tree) -> Verdict:
    """`3:5` equals `60:100`, and also the number 3/5."""
    if tree.is_scalar(other):
        other = Ratio((other, integer(1)))
    if not isinstance(other, Ratio):
        return UNDECIDED
    if len(ratio.parts) != len(other.parts):
        return WRONG
    pairs = list(zip(ratio.parts, other.parts, strict=True))
    if any((a == tree.ZERO) != (b == tree.ZERO) for a, b in pairs):
        return WRONG
    p, q = next((pair for pair in pairs if pair[0] != tree.ZERO), pairs[0])
    return all_of(
        compare_scalars(apply("multiply", a, q), apply("multiply", b, p)) for a, b in pairs
    )


def spelling(item: Tree) -> str:
    """The characters of something that was read as a product but may be a name: `VW`, `152A`."""
    match item:
        case Number(value) if value.denominator == 1 and abs(value) < 10**100:
            return str(value)
        case Symbol(name) | Words(name):
            return name.replace("_", "").removeprefix(r"\overline ")
        case Apply("multiply", args) if all(parts := [spelling(arg) for arg in args]):
            return "" if all(part.isdigit() for part in parts) else "".join(parts)
    return ""


def _split(item: Quantity | Scalar) -> tuple[Scalar, str]:
    return (item.amount, item.unit) if isinstance(item, Quantity) else (item, "")


def _scaled(amount: Scalar, factor: Fraction) -> Scalar:
    return amount if factor == 1 else apply("multiply", amount, Number(factor))


def _nouns(unit: str) -> list[str]:
    return [word.removesuffix("s") if len(word) > 2 else word for word in unit.split()]


def _value(numeral: Numeral) -> Fraction:
    whole, _, places = numeral.digits.partition(".")
    value = 0
    for digit in whole.lstrip("-") + places:
        value = value * numeral.base + int(digit, 36)
    return Fraction(-value if whole.startswith("-") else value, numeral.base ** len(places))


def _half(clock: Clock) -> str:
    return clock.half or ("pm" if 12 < clock.hour < 24 else "am" if clock.hour in (0, 24) else "")
