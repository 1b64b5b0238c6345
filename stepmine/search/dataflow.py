"""Which statements of a program its results rest on, by liveness analysis. Nothing here runs it.

Where the analysis cannot tell, a statement counts as needed.
"""

import ast
from collections.abc import Collection, Iterator, Sequence

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_ALWAYS_NEEDED = (
    *(ast.Assert, ast.Raise, ast.Return, ast.Yield, ast.YieldFrom, ast.Delete, ast.Try, ast.With),
    *(ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)
_OPAQUE = frozenset({"eval", "exec", "globals", "locals", "vars"})
_CHANGE_IN_PLACE = frozenset(
    {"append", "add", "extend", "insert", "update", "remove", "setdefault", "next", "sort"}
    | {"pop", "popleft", "popitem", "heappop", "heappush"}
)
_DECLARATIONS = frozenset({"symbols", "Symbol", "Function", "var", "Rational", "Fraction"})


def names_read(node: ast.AST) -> set[str]:
    found = set()
    for each in ast.walk(node):
        match each:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                found.add(name)
    return found


def names_bound(node: ast.AST) -> set[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def prints(statement: ast.stmt) -> bool:
    return any(_called(node) in ("print", "pprint", "display") for node in ast.walk(statement))


def calculates(statement: ast.stmt) -> bool:
    """Whether it works something out, and does not merely name a given value, such as `3 / 4`."""
    match statement:
        case ast.Assign(_, ast.BinOp(ast.Constant(int(top)), ast.Div(), ast.Constant(int(below)))):
            return not (top < below <= 10 or below == 100)
        case ast.Assign(_, value) if _called(value) in _DECLARATIONS:
            return False
    return any(
        isinstance(node, ast.BinOp | ast.AugAssign | ast.Call) and _called(node) != "print"
        for node in ast.walk(statement)
    )


def only_displays(statement: ast.stmt) -> bool:
    """Whether it prints values in some form, and does no arithmetic on them."""
    operations = (node for node in ast.walk(statement) if isinstance(node, ast.BinOp))
    return isinstance(statement, ast.Expr) and all(map(_builds_text, operations))


def _builds_text(operation: ast.BinOp) -> bool:
    constants = (node for node in ast.walk(operation) if isinstance(node, ast.Constant))
    return any(isinstance(node.value, str) for node in constants)


def needless(body: Sequence[ast.stmt], results: Collection[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements, in `body` and in its functions, on which no result and no check rests."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    if not any(
        isinstance(node, ast.Global | ast.Nonlocal) or _called(node) in _OPAQUE for node in nodes
    ):
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        yield from _needless(body, results, own)


def _needless(
    body: Sequence[ast.stmt], results: Collection[ast.stmt], own: set[str]
) -> Iterator[ast.stmt]:
    inner = (node for each in body for node in ast.walk(each) if isinstance(node, _DEFINITIONS))
    captured = {name for node in inner for name in names_read(node)}  # Read at any later time.
    live: set[str] = set()
    for statement in reversed(body):
        if isinstance(statement, ast.FunctionDef):
            yield from _needless(statement.body, [*filter(prints, statement.body)], own)
        bound = names_bound(statement)
        if statement in results or bound & (live | captured) or _acts(statement, own):
            live -= bound if isinstance(statement, ast.Assign) else set()
            live |= names_read(statement)
        else:
            yield statement


def checks(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert() | ast.Expr(ast.Compare()) | ast.Assign(_, ast.Compare() | ast.BoolOp()):
            return True
        case ast.Expr():
            return prints(statement) and any(map(_compares, ast.walk(statement)))
    return False


def _acts(statement: ast.stmt, own: set[str]) -> bool:
    """Whether it checks something, or may do more than bind names and print."""
    if checks(statement) or (isinstance(statement, ast.If) and prints(statement)):
        return True
    for node in ast.walk(statement):
        match node:
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                return True
            case ast.Expr(ast.Call()) if not prints(node):
                return True
            case ast.AugAssign(value=ast.List()):
                return True
        if isinstance(node, _ALWAYS_NEEDED) or _called(node) in own | _CHANGE_IN_PLACE:
            return True
    return False


def _compares(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) or _called(node) in ("isclose", "allclose", "equals")


def _called(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return None
