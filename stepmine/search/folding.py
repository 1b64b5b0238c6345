"""The values of plain arithmetic, by constant folding. Nothing here runs a model's code."""

import ast
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress

_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def folded(body: Iterable[ast.stmt]) -> dict[ast.AST, float]:
    """The value of each assignment, number and operation that straight-line code determines."""
    values: dict[ast.AST, float] = {}
    names: dict[str, float] = {}

    def fold(node: ast.expr) -> float:
        match node:
            case ast.Name(name):
                return names[name]
            case ast.Constant(int() | float() as number):
                values[node] = float(number)
            case ast.BinOp(left, op, right):
                values[node] = _OPERATORS[type(op)](fold(left), fold(right))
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
                case ast.Expr(ast.Call(ast.Name("print"), [value])) | ast.Expr(value):
                    values[statement] = fold(value)
                case ast.FunctionDef(body=inner):
                    values |= folded(inner)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.pop(node.id, None)
    return values
