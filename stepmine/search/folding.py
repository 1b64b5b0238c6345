"""The values of plain arithmetic, by constant folding. Nothing here runs a model's code."""

import ast
import math
import operator
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_NUDGE = math.pi
_MOST_NUDGED = 16


def folded(body: Iterable[ast.stmt], nudged: float | None = None) -> dict[ast.AST, float]:
    """Each assignment, print, number and operation whose value straight-line code determines.

    Wherever `nudged` is typed in, another number is taken.
    """
    values: dict[ast.AST, float] = {}
    names: dict[str, float] = {}

    def fold(node: ast.expr) -> float:
        match node:
            case ast.Name(name):
                return names[name]
            case ast.Constant(int() | float() as number):
                values[node] = float(number) * (_NUDGE if number == nudged else 1)
            case ast.BinOp(left, op, right):
                values[node] = _OPERATORS[type(op)](fold(left), fold(right))
            case ast.FormattedValue(inner, format_spec=None):
                return fold(inner)
            case ast.Call(ast.Name("print"), parts) | ast.JoinedStr(parts):
                shown = [part for part in parts if not _is_label(part)]
                if len(shown) == 1:
                    return fold(shown[0])
        return values[node]

    for statement in body:
        with suppress(KeyError, ArithmeticError):
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    names[name] = values[statement] = fold(value)
                    continue
                case ast.AugAssign(ast.Name(name), op, value):
                    names[name] = values[statement] = _OPERATORS[type(op)](names[name], fold(value))
                    continue
                case ast.Expr(value):
                    values[statement] = fold(value)
                case ast.FunctionDef(body=inner):
                    values |= folded(inner, nudged)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.pop(node.id, None)
    return values


def undoing(body: list[ast.stmt], numbers: Container[float]) -> Iterator[ast.AST]:
    """The operations that take one of the numbers back out, as the second does in `x + 5 - 5`."""
    before = folded(body)
    uses = [(node, number) for node in before for number in _operands(node) if number in numbers]
    repeated = [number for number, count in Counter(n for _, n in uses).items() if count > 1]
    for nudged in repeated[:_MOST_NUDGED]:
        after = folded(body, nudged)
        for node in (node for node, number in uses if number == nudged and before[node]):
            if math.isclose(before[node], after.get(node, math.nan)):
                yield node


def _operands(node: ast.AST) -> list[float]:
    """The numbers typed into an operation, unless it rounds."""
    match node:
        case (
            ast.BinOp(op=ast.FloorDiv() | ast.Mod()) | ast.AugAssign(op=ast.FloorDiv() | ast.Mod())
        ):
            return []
        case ast.BinOp() | ast.AugAssign():
            typed = (
                each.value for each in ast.iter_child_nodes(node) if isinstance(each, ast.Constant)
            )
            return [number for number in typed if isinstance(number, int | float)]
    return []


def _is_label(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)
