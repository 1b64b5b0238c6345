"""The syntax tree of an answer, which is the same for every notation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeGuard


class UnreadableAnswer(Exception):
    """The text is no answer in any notation known here. The message says why."""


@dataclass(frozen=True, slots=True)
class Number:
    """A literal. A decimal has significant `digits` and decimal `places`, trailing zeros aside."""

    value: Fraction
    digits: int = 0
    places: int = 0
    clipped: bool = False  # Cut short by NumPy's array printing.


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str


@dataclass(frozen=True, slots=True)
class Apply:
    function: str
    args: tuple["Scalar", ...]


@dataclass(frozen=True, slots=True)
class Quantity:
    amount: "Scalar"
    unit: str


@dataclass(frozen=True, slots=True)
class Words:
    text: str


@dataclass(frozen=True, slots=True)
class Group:
    """Items as they were bracketed: "" for a bare list, "{}", "()", "[]", "(]", "[)" or ARRAY.

    Whether `(1, 2)` is a point or an interval depends on what it is compared with.
    """

    brackets: str
    items: tuple["Tree", ...]


@dataclass(frozen=True, slots=True)
class RealInterval:
    """Known to be an interval, and not a pair."""

    brackets: str
    low: "Scalar"
    high: "Scalar"


@dataclass(frozen=True, slots=True)
class Relation:
    """A chain such as `1 < x <= 5`. Signs are =, !=, <, <=, >, >= and in."""

    sides: tuple["Tree", ...]
    signs: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Combination:
    """Sets or conditions joined by "or" (union), "and" (intersection) or "without"."""

    operator: str
    parts: tuple["Tree", ...]


@dataclass(frozen=True, slots=True)
class Matrix:
    rows: tuple[tuple["Scalar", ...], ...]


@dataclass(frozen=True, slots=True)
class Ratio:
    parts: tuple["Scalar", ...]


@dataclass(frozen=True, slots=True)
class Clock:
    hour: int
    minute: int
    half: str  # "am", "pm" or "".


@dataclass(frozen=True, slots=True)
class Numeral:
    """Digits in a stated base, such as `1101_2`."""

    digits: str
    base: int


@dataclass(frozen=True, slots=True)
class Choice:
    """An option's letter together with its text: `(D) 12`."""

    letter: str
    value: "Tree"


Scalar = Number | Symbol | Apply
Tree = (
    Scalar | Quantity | Words | Group | RealInterval | Relation | Combination
    | Matrix | Ratio | Clock | Numeral | Choice
)  # fmt: skip

ARRAY = "array"  # The brackets of a NumPy array, which is never an interval.

# sympy prints Euler's number and the imaginary unit as capitals.
CONSTANTS = frozenset({"pi", "e", "E", "i", "I", "oo"})


def integer(value: int) -> Number:
    return Number(Fraction(value))


def is_scalar(tree: Tree) -> TypeGuard[Scalar]:
    return isinstance(tree, Number | Symbol | Apply)


def scalar(tree: Tree) -> Scalar:
    if not is_scalar(tree):
        raise UnreadableAnswer("it does arithmetic on something that is not a number")
    return tree


def apply(function: str, *args: Tree) -> Apply:
    return Apply(function, tuple(map(scalar, args)))


def negative(tree: Tree) -> Scalar:
    if isinstance(tree, Number):
        return Number(-tree.value, tree.digits, tree.places, tree.clipped)
    return apply("negative", tree)


def reciprocal(tree: Tree) -> Apply:
    if isinstance(tree, Number) and not tree.value:
        raise UnreadableAnswer("it divides by zero")
    return apply("reciprocal", tree)


def divide(top: Tree, bottom: Tree) -> Apply:
    return apply("multiply", top, reciprocal(bottom))


def subtract(left: Tree, right: Tree) -> Apply:
    return apply("add", left, negative(right))


def walk(tree: Scalar) -> Iterator[Scalar]:
    yield tree
    if isinstance(tree, Apply):
        for arg in tree.args:
            yield from walk(arg)


def variables(tree: Scalar) -> set[str]:
    return {node.name for node in walk(tree) if isinstance(node, Symbol)} - CONSTANTS


def rename(tree: Scalar, names: Mapping[str, str]) -> Scalar:
    return substitute(tree, {old: Symbol(new) for old, new in names.items()})


def substitute(tree: Scalar, values: Mapping[str, Scalar]) -> Scalar:
    match tree:
        case Symbol(name):
            return values.get(name, tree)
        case Apply(function, args):
            return Apply(function, tuple(substitute(arg, values) for arg in args))
    return tree


ZERO = integer(0)
PI = Symbol("pi")
INFINITY = Symbol("oo")
EMPTY_SET = Group("{}", ())
REALS = RealInterval("()", negative(INFINITY), INFINITY)
