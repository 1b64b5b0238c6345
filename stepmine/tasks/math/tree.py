"""The syntax tree of an answer, which is the same for every notation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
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
    written: int | None = None  # Its places with the trailing zeros. None if it is no decimal.


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str
    run: str = field(default="", compare=False)
    """The letters that it stood among, if those may be a name that is not known here."""
    arguments: tuple["Tree", ...] = field(default=(), compare=False)
    """What is inside the brackets of a name such as `f(x+1)`."""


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
    may_be_ordered: bool = False  # As the blanks of `4; 9` are, though it has no brackets.
    has_or: bool = False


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


@dataclass(frozen=True, slots=True)
class Selection:
    """Statements chosen by their numbers: `(1)(3)(4)`."""

    numbers: tuple[int, ...]


Scalar = Number | Symbol | Apply
Tree = (
    Scalar | Quantity | Words | Group | RealInterval | Relation | Combination
    | Matrix | Ratio | Clock | Numeral | Choice | Selection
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
        return Number(-tree.value, tree.digits, tree.places, tree.clipped, tree.written)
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


def map_scalars(tree: Tree, change: Callable[[Scalar], Scalar]) -> Tree:
    """Change each whole expression in an answer: an item, a side, an end, an entry or an amount."""

    def each(parts: tuple[Tree, ...]) -> tuple[Tree, ...]:
        return tuple(map_scalars(part, change) for part in parts)

    match tree:
        case Number() | Symbol() | Apply():
            return change(tree)
        case Quantity(amount, unit):
            return Quantity(change(amount), unit)
        case Group(_, items):
            return replace(tree, items=each(items))
        case RealInterval(brackets, low, high):
            return RealInterval(brackets, change(low), change(high))
        case Relation(sides, signs):
            return Relation(each(sides), signs)
        case Combination(operator, parts):
            return Combination(operator, each(parts))
        case Matrix(rows):
            return Matrix(tuple(tuple(map(change, row)) for row in rows))
    return tree


ZERO = integer(0)
PI = Symbol("pi")
INFINITY = Symbol("oo")
EMPTY_SET = Group("{}", ())
REALS = RealInterval("()", negative(INFINITY), INFINITY)
