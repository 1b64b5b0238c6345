"""The values of plain arithmetic, by constant folding. Nothing here runs a model's code."""

import ast
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_NUDGE = math.pi


@dataclass(frozen=True)
class Folded:
    value: float
    operands: frozenset[float]
    """The numbers typed into the sums, differences, products and quotients behind it."""


def folded(body: Iterable[ast.stmt], nudged: float | None = None) -> dict[ast.AST, Folded]:
    """Each assignment, print, number and operation whose value straight-line code determines.

    Wherever `nudged` is typed in, another number is taken.
    """
    found: dict[ast.AST, Folded] = {}
    names: dict[str, Folded] = {}

    def fold(node: ast.expr) -> Folded:
        match node:
            case ast.Name(name):
                return names[name]
            case ast.Constant(int() | float() as number):
                found[node] = Folded(
                    float(number) * (_NUDGE if number == nudged else 1), frozenset()
                )
            case ast.BinOp(left, op, right):
                found[node] = apply(op, left, right)
        return found[node]

    def apply(op: ast.operator, *sides: ast.expr) -> Folded:
        left, right = map(fold, sides)
        typed = (found[side].value for side in sides if isinstance(side, ast.Constant))
        rounds = isinstance(op, ast.FloorDiv | ast.Mod)
        operands = frozenset() if rounds else left.operands.union(right.operands, typed)
        return Folded(_OPERATORS[type(op)](left.value, right.value), operands)

    for statement in body:
        with suppress(KeyError, ArithmeticError):
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    names[name] = found[statement] = fold(value)
                    continue
                case ast.AugAssign(ast.Name(name) as target, op, value):
                    names[name] = found[statement] = apply(op, target, value)
                    continue
                case ast.Expr(ast.Call(ast.Name("print"), [value])) | ast.Expr(value):
                    found[statement] = fold(value)
                case ast.FunctionDef(body=inner):
                    found |= folded(inner, nudged)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.pop(node.id, None)
    return found


def cancelling(body: list[ast.stmt], numbers: Iterable[float]) -> Iterator[ast.AST]:
    """The statements in which one of the numbers cancels out, as 12 does in `x + 12 - 12`."""
    before = folded(body)
    for number in {each for value in before.values() for each in value.operands} & {*numbers}:
        for node, after in folded(body, number).items():
            old = before.get(node) if isinstance(node, ast.stmt) else None
            is_unmoved = old and old.value and math.isclose(old.value, after.value)
            if is_unmoved and number in before[node].operands:
                yield node
