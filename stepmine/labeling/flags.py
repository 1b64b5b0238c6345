"""Signs that a trajectory is a poor example, whatever its verdict."""

import ast
import re
from collections import Counter
from collections.abc import Container, Sequence

from stepmine.schemas.records import Verdict
from stepmine.search.evidence import Evidence
from stepmine.search.programs import source
from stepmine.search.source import parse
from stepmine.search.tree import Node, Tree

FLAGS = (
    *("disputed", "unprinted", "literal", "repetitive", "fluke", "raised"),
    *("unused_step", "uncorroborated"),
)

_WORD = re.compile(r"[^\W\d]+|\d+")
_STEP_NUMBER = re.compile(r"\bStep \d+")
_PHRASE_WORDS = 6
_FEWEST_PHRASES = 30
_MOST_COPIES = 2
_WRAPPERS = frozenset(
    {"int", "float", "str", "repr", "round", "format", "Integer", "Rational", "Fraction", "latex"}
)
"""Calls that only change how a value is held or shown."""


def flags(tree: Tree, leaf: Node, evidence: Evidence, corroborated: Container[Node]) -> list[str]:
    path, is_correct = tree.path(leaf), leaf.verdict == Verdict.CORRECT
    code = "\n".join(source(step) for step in path if not step.error)
    should_print = leaf.owes_output and (leaf.action.is_code or any(step.code for step in path))
    raised = {
        "disputed": leaf.disputed,
        "unprinted": should_print and leaf.answer is not None and not leaf.printed_agrees,
        "literal": leaf.owes_output and prints_a_literal(code),
        "repetitive": is_repetitive([step.text for step in path]),
        "fluke": evidence.is_fluke(leaf),
        "raised": any(step.error for step in path),
        "unused_step": evidence.has_unused_step(leaf),
        "uncorroborated": is_correct and leaf not in corroborated,
    }
    return [name for name, holds in raised.items() if holds]


def prints_a_literal(code: str) -> bool:
    """Whether the last print shows only constants, typed there or passed on through names.

    Where it cannot tell, the answer is no.
    """
    module = parse(code)
    try:
        return module is not None and _Literals().ends_in_a_literal(module)
    except RecursionError:
        return False


class _Literals:
    """Follows, statement by statement, which variables hold hard-coded constants."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._containers: set[str] = set()
        self._functions: set[str] = set()

    def ends_in_a_literal(self, module: ast.Module) -> bool:
        literal = None
        for statement in module.body:
            match statement:
                case ast.Expr(ast.Call(ast.Name("print"), args)):
                    if literal is None or not all(map(_is_remark, args)):
                        literal = bool(args) and all(map(self._holds, args))
                case ast.Assign([target], value) | ast.AnnAssign(target, _, value) if (
                    value and self._holds(value) and _is_names(target)
                ):
                    self._forget(statement)
                    self._bind(target, value)
                case ast.FunctionDef(name, body=[*before, ast.Return(ast.Constant())]) if all(
                    isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
                    for each in before
                ):
                    self._functions.add(name)
                case _:
                    self._forget(statement)
                    self._containers.clear()  # Any code may change them in place.
                    nodes = list(ast.walk(statement))
                    if any(isinstance(node, ast.Global) for node in nodes):
                        return False
                    if any(isinstance(node, ast.Name) and node.id == "print" for node in nodes):
                        literal = False
        return bool(literal)

    def _holds(self, value: ast.expr) -> bool:
        match value:
            case ast.Constant():
                return True
            case ast.Name(name):
                return name in self._values or name in self._containers
            case ast.UnaryOp(ast.USub() | ast.UAdd(), inner) | ast.FormattedValue(inner):
                return self._holds(inner)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts) | ast.JoinedStr(parts):
                return all(map(self._holds, parts))
            case ast.BinOp(ast.Constant(str()) | ast.JoinedStr() as text, _, other):
                return self._holds(text) and self._holds(other)  # Words around a value.
            case ast.Call(ast.Name(name), [], []):
                return name in self._functions
            case ast.Call(
                ast.Name(name) | ast.Attribute(ast.Name() | ast.Constant(), name), args, []
            ):
                return name in _WRAPPERS and bool(args) and all(map(self._holds, args))
            case _:
                return False

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        is_container = any(
            isinstance(node, ast.List | ast.Set)
            or (isinstance(node, ast.Name) and node.id in self._containers)
            for node in ast.walk(value)
        )
        names = (node.id for node in ast.walk(target) if isinstance(node, ast.Name))
        (self._containers if is_container else self._values).update(names)

    def _forget(self, statement: ast.stmt) -> None:
        for node in ast.walk(statement):
            match node:
                case ast.Name(name, ast.Store()) | ast.FunctionDef(name):
                    for names in (self._values, self._containers, self._functions):
                        names.discard(name)


def _is_names(target: ast.expr) -> bool:
    parts = target.elts if isinstance(target, ast.Tuple) else [target]
    return all(isinstance(part, ast.Name) for part in parts)


def _is_remark(value: ast.expr) -> bool:
    """Whether this is words alone, as in `print("Done")` after the result."""
    match value:
        case ast.Constant(str(text)):
            return not any(map(str.isdigit, text))
        case _:
            return False


def is_repetitive(steps: Sequence[str]) -> bool:
    """Whether a step comes three times, or over half of the six-word phrases repeat another."""
    bare = [_STEP_NUMBER.sub("", step) for step in steps]
    if max(Counter(bare).values(), default=0) > _MOST_COPIES:
        return True
    words = _WORD.findall("".join(bare))
    phrases = list(zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False))
    return len(phrases) >= _FEWEST_PHRASES and 2 * len(set(phrases)) < len(phrases)
