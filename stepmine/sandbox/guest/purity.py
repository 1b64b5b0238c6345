"""Tells which programs provably leave no trace in the interpreter that runs them.

Most steps are plain arithmetic, for which a fork costs ten times the work. A pure program can
reach only objects that it made itself and ones that it cannot change: it sets no attribute, reads
only listed ones, and uses only listed builtins and modules. Such programs share a reusable runner,
which is confined like any other and never runs anything else.
"""

import ast
import builtins
import cmath
import itertools
import math
import re
from _blake2 import blake2b
from collections import Counter, deque
from fractions import Fraction

_MAX_CHARACTERS = 32 << 10
_MAX_REMEMBERED = 4096

_WHOLLY_SAFE = {"math", "cmath", "fractions", "itertools"}
_MODULES = _WHOLLY_SAFE | {"collections", "functools"}
_OTHER_IMPORT = re.compile(rf"^(?:import|from) (?!{'|'.join(_MODULES)})", re.MULTILINE)
_SAFE_BUILTINS = """
    abs all any bin bool chr complex dict divmod enumerate filter float format frozenset hex int
    isinstance iter len list map max min next oct ord pow print range repr reversed round set slice
    sorted str sum tuple zip ArithmeticError Exception IndexError KeyError TypeError ValueError
    ZeroDivisionError
"""
_UNSAFE_NAMES = {*vars(builtins), "exit", "quit", "help"} - set(_SAFE_BUILTINS.split())
_ATTRIBUTES = {"Fraction", "Counter", "defaultdict", "deque", "cache", "lru_cache", "reduce"} | {
    name
    for owner in (math, cmath, itertools, Fraction, int, float, str, list, set, Counter, deque)
    for name in dir(owner)
    if not name.startswith("_") and name not in ("format", "format_map", "encode")
}
# Left out: classes, generator functions and coroutines, whose finalisers could run after the
# program's end; and `match`, which reads attributes.
_PLAIN = """
    Module Expr Assign AugAssign AnnAssign Delete Pass Assert Raise If For While Break Continue Try
    ExceptHandler FunctionDef Lambda Return Global Nonlocal arguments arg keyword alias Constant
    BinOp UnaryOp BoolOp Compare IfExp NamedExpr Call Starred Subscript Slice JoinedStr
    FormattedValue List Tuple Set Dict ListComp SetComp DictComp GeneratorExp comprehension
"""
_PLAIN_NODES = {getattr(ast, name) for name in _PLAIN.split()} | {
    node
    for family in (ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context)
    for node in family.__subclasses__()
}

# Keyed by a hash of the source, so that forked children inherit no other program's text.
_results: dict[bytes, bool] = {}


def is_pure(steps: list[str]) -> bool:
    return sum(len(step) + 8 for step in steps) <= _MAX_CHARACTERS and all(
        map(_is_pure_step, steps)
    )


def _is_pure_step(source: str) -> bool:
    if _OTHER_IMPORT.search(source):  # Spares the parse in the usual case.
        return False
    key = blake2b(source.encode(errors="surrogatepass"), digest_size=16).digest()
    if key not in _results:
        if len(_results) >= _MAX_REMEMBERED:
            _results.clear()
        try:
            _results[key] = all(map(_harmless, ast.walk(ast.parse(source))))
        except SyntaxError:
            _results[key] = True  # It will never run.
        except (ValueError, RecursionError, MemoryError):
            _results[key] = False
    return _results[key]


def _harmless(node: ast.AST) -> bool:
    match node:
        case ast.Name(name):
            return name == "__name__" or not (name in _UNSAFE_NAMES or name.startswith("__"))
        case ast.Attribute(ast.Constant(str(template)), "format", ast.Load()):
            return "_" not in template  # A template can read attributes.
        case ast.Attribute(_, name, context):
            return name in _ATTRIBUTES and isinstance(context, ast.Load)
        case ast.Import(names):
            return all(alias.name in _MODULES for alias in names)
        case ast.ImportFrom(module, names, level):
            if names[0].name == "*":
                return module in _WHOLLY_SAFE and not level
            return module in _MODULES and not level and all(a.name in _ATTRIBUTES for a in names)
    return type(node) in _PLAIN_NODES
