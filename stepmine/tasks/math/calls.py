"""The named functions and Python constructors that an answer may use. Nothing is executed."""

from collections.abc import Sequence

from stepmine.tasks.math import tree
from stepmine.tasks.math.tree import (
    Combination,
    Group,
    Matrix,
    RealInterval,
    Relation,
    Symbol,
    Tree,
    UnreadableAnswer,
    apply,
    scalar,
)

TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc")

FUNCTIONS = {
    **{name: name for name in (*TRIGONOMETRIC, "sinh", "cosh", "tanh", "exp", "sqrt", "cbrt")},
    **{prefix + name: "a" + name for name in TRIGONOMETRIC for prefix in ("a", "arc")},
    **{name: name for name in ("floor", "factorial", "binomial", "gcd", "lcm", "root", "log")},
    **{name: name.lower() for name in ("abs", "Abs", "max", "Max", "min", "Min", "Mod", "pow")},
    "ln": "log", "lg": "log10", "log10": "log10", "log2": "log2", "ceil": "ceiling",
    "ceiling": "ceiling", "comb": "binomial", "real_root": "root",
}  # fmt: skip
_ARITIES = {
    "log": (1, 2), "binomial": (2,), "root": (2,), "mod": (2,), "pow": (2,),
    **dict.fromkeys(["max", "min", "gcd", "lcm"], range(2, 100)),
}  # fmt: skip

_WRAPPERS = frozenset(
    {"Decimal", "Integer", "Float", "mpf", "mpz", "array", "tensor", "str_", "list", "tuple"}
    | {f"{kind}{bits}" for kind in ("int", "uint", "float", "complex") for bits in (32, 64, 128)}
)
_RELATIONS = {"Eq": "=", "Ne": "!=", "Lt": "<", "Le": "<=", "Gt": ">", "Ge": ">=", "Contains": "in"}
_COMBINATIONS = {
    "Union": "or", "Or": "or", "Intersection": "and", "And": "and", "Complement": "without",
}  # fmt: skip
_INTERVALS = {
    "Interval": "[]", "Interval.open": "()", "Interval.Lopen": "(]", "Interval.Ropen": "[)",
}  # fmt: skip
CONSTRUCTORS = frozenset(
    {*_WRAPPERS, *_RELATIONS, *_COMBINATIONS, *_INTERVALS, "Fraction", "Rational", "complex"}
    | {"Matrix", "matrix", "ImmutableMatrix", "FiniteSet", "set", "frozenset"}
    | {"Point", "Point2D", "Point3D", "Tuple", "gamma"}
)


def function(name: str, args: Sequence[Tree]) -> Tree:
    """Apply one of FUNCTIONS' values."""
    if len(args) == 1 and isinstance(args[0], Group) and name in ("max", "min"):
        args = args[0].items
    if len(args) not in _ARITIES.get(name, (1,)):
        raise UnreadableAnswer(f"it gives {name} {len(args)} arguments")
    match name:
        case "sqrt" | "cbrt":
            return apply("root", args[0], tree.integer(2 if name == "sqrt" else 3))
        case "exp":
            return apply("pow", Symbol("e"), args[0])
        case "log10" | "log2":
            return function("log", [args[0], tree.integer(int(name[3:]))])
        case "log" if len(args) == 2:
            return tree.divide(apply("log", args[0]), apply("log", args[1]))
    return apply(name, *args)


def construct(name: str, args: Sequence[Tree]) -> Tree:
    """Build what one of CONSTRUCTORS stands for."""
    match name, args:
        case _, [only] if name in _WRAPPERS or name in ("Fraction", "Rational"):
            return only
        case "Fraction" | "Rational", [top, bottom]:
            return tree.divide(top, bottom)
        case "gamma", [only]:
            return apply("factorial", tree.subtract(only, tree.integer(1)))
        case "complex", [real, imaginary]:
            return apply("add", real, apply("multiply", imaginary, Symbol("i")))
        case _, [left, right] if name in _RELATIONS:
            return Relation((left, right), (_RELATIONS[name],))
        case _, [low, high] if name in _INTERVALS:
            return RealInterval(_INTERVALS[name], scalar(low), scalar(high))
        case _, [_, _, *_] if name in _COMBINATIONS:
            return Combination(_COMBINATIONS[name], tuple(args))
        case "Matrix" | "matrix" | "ImmutableMatrix", [Group(_, rows)]:
            return matrix([row.items if isinstance(row, Group) else [row] for row in rows])
        case "set" | "frozenset", [Group(_, items)]:
            return Group("{}", items)
        case ("FiniteSet", _) | ("set" | "frozenset", []):
            return Group("{}", tuple(args))
        case "Point" | "Point2D" | "Point3D" | "Tuple", _:
            return Group("()", tuple(args))
    raise UnreadableAnswer(f"it gives {name} arguments that it does not take")


def matrix(rows: Sequence[Sequence[Tree]]) -> Matrix:
    if len({len(row) for row in rows}) != 1 or not rows[0]:
        raise UnreadableAnswer("its matrix is empty or has rows of different lengths")
    return Matrix(tuple(tuple(map(scalar, row)) for row in rows))
