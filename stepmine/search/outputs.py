"""The separate values in what a program printed."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from stepmine.search.source import parse

_MOST_CHARS = 2000
"""Only the end of a longer output is read."""
_HOLDERS = frozenset({"array", "Matrix", "FiniteSet", "Eq", "float64", "int64", "mpf", "Decimal"})
"""Calls in a `repr` that only hold their arguments."""
_GROUPED = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_LABEL = re.compile(r"^[^:=\[({]*[:=]\s*")
_NUMBER_AMONG_WORDS = re.compile(
    r"(?<![-+*/^] )(?<![^\s$€£=:\[(])-?\d+(?:,\d{3})*(?:\.\d*)?(?:e[-+]?\d+|/\d+)?"
    r"(?=(?:[°%]|[a-z]{2,3})?[.,;\])]*(?:$|\s(?![-+*/^] )))"
)


@lru_cache(maxsize=4096)
def printed_values(output: str) -> tuple[str, ...]:
    """Each item of a list, tuple or dict, each labelled result, and each number among words.

    A part of an expression is no value: `-120`, `120/7` and `120*x` do not hold 120.
    """
    lines = output.splitlines() if len(output) <= _MOST_CHARS else _last_lines(output)
    return tuple(value for line in map(str.strip, lines) if line for value in _in_line(line))


def _last_lines(output: str) -> list[str]:
    return output[-_MOST_CHARS:].splitlines()[1:]  # The first has lost its start.


def _in_line(line: str) -> Iterator[str]:
    for text in (_LABEL.sub("", line), line):
        if _GROUPED.fullmatch(text):
            yield text
            return
        match module.body if (module := parse(text)) else None:
            case [ast.Expr(value)] if not isinstance(value, ast.Compare):  # Not `x is 5`.
                yield from (ast.get_source_segment(text, item) or "" for item in _items(value))
                return
    yield from (number.rstrip(".") for number in _NUMBER_AMONG_WORDS.findall(line))


def _items(value: ast.expr) -> Iterator[ast.expr]:
    match value:
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts) | ast.Dict(values=parts):
            pass
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), parts) if name in _HOLDERS:
            pass
        case _:
            yield value
            return
    for part in parts:
        yield from _items(part)
