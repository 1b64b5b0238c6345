"""Signs that a trajectory is a poor example, whatever its verdict."""

import ast
import re
from collections.abc import Sequence

from stepmine.prompts.steps import code_of
from stepmine.schemas.records import Action
from stepmine.search.source import parse
from stepmine.search.tree import Node

FLAGS = ("disputed", "unprinted", "literal", "repetitive")

_WORD = re.compile(r"[^\W\d]+|\d+")
_STEP_NUMBER = re.compile(r"\bStep \d+")
_PHRASE_WORDS = 6
_FEWEST_PHRASES = 30
_COMPUTING = (ast.BinOp, ast.Call, ast.Compare, ast.Subscript, ast.Attribute, ast.comprehension)


def flags(path: Sequence[Node]) -> list[str]:
    leaf = path[-1]
    code = "".join(code_of(step.text) for step in path if step.action is not Action.ANSWER)
    raised = {
        "disputed": leaf.disputed,
        "unprinted": leaf.answer is not None and not leaf.printed_agrees,
        "literal": prints_a_literal(code),
        "repetitive": is_repetitive("".join(step.text for step in path)),
    }
    return [name for name, holds in raised.items() if holds]


def prints_a_literal(code: str) -> bool:
    """Whether the last print shows only constants, typed there or passed on through variables."""
    module = parse(code)
    typed: set[str] = set()
    literal = False
    for statement in module.body if module else ():
        match statement:
            case ast.Expr(ast.Call(ast.Name("print"), args)):
                literal = bool(args) and all(_is_typed(arg, typed) for arg in args)
            case ast.Assign([ast.Name(name)], value) if _is_typed(value, typed):
                typed.add(name)
            case _:
                for node in ast.walk(statement):
                    match node:
                        case ast.Name("print"):
                            literal = False
                        case (
                            ast.Name(name, ast.Store())
                            | ast.Attribute(ast.Name(name))
                            | ast.Subscript(ast.Name(name), _, ast.Store())
                        ):
                            typed.discard(name)  # Rebound, or perhaps changed in place.
    return literal


def _is_typed(value: ast.expr, typed: set[str]) -> bool:
    return not any(
        isinstance(node, _COMPUTING) or (isinstance(node, ast.Name) and node.id not in typed)
        for node in ast.walk(value)
    )


def is_repetitive(text: str) -> bool:
    """Whether more than half of the text's six-word phrases repeat an earlier one."""
    words = _WORD.findall(_STEP_NUMBER.sub("", text))
    phrases = list(zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False))
    return len(phrases) >= _FEWEST_PHRASES and 2 * len(set(phrases)) < len(phrases)
