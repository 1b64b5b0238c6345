"""Whether code that was run again printed what was recorded.

Executors and library versions show one result in different ways. Those differences are passed
over, since the words that follow would have been the same.
"""

import re
from decimal import Decimal

from stepmine.search.tree import Node

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NUMPY_SCALAR = re.compile(r"np\.(?:(?:float|u?int|complex|str_)\d*\(([^()]*)\)|(True|False)_)")
_NUMBER = re.compile(r"((?<![\w.])(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)")
_TRACEBACK = re.compile(r"^-{20,}|^.*Traceback \(most recent call last\)|^\s*(?:File|Cell) ", re.M)
_EXCEPTION = re.compile(r"^\s*(?:\w+\.)*([A-Z]\w*)(?::|\s*$)", re.MULTILINE)
_OUR_CUT = re.compile(r"\n\[\d+ characters left out\]\n")
_THEIR_CUT = "..."
_SHORTEST_CUT_OUTPUT = 200
_TOLERANCE = Decimal("1e-12")
"""The relative difference that rounding may make between two floats."""


def new_output(node: Node) -> str | None:
    """What the sandbox printed for the code that ends at a node. None if no code does."""
    return node.step.output if node.step else None


def prints_again(node: Node, recorded: str) -> bool:
    recorded = _COLOUR.sub("", recorded).strip()
    if not node.error:
        return _same(recorded, new_output(node) or "")
    # Tracebacks, and the wording of messages, change with the executor and with Python.
    raised = list(_EXCEPTION.finditer(recorded))
    named = next((m for m in raised[::-1] if m[1] == node.error.partition(":")[0]), None)
    if named is None:
        return False
    traceback = _TRACEBACK.search(recorded, 0, named.start())
    before = recorded[: (traceback or named).start()]
    return not before.strip() or _same(before, node.stdout)  # Some show the error alone.


def _same(recorded: str, now: str) -> bool:
    if cut := _OUR_CUT.search(now):
        return _has_ends(recorded, now[: cut.start()], now[cut.end() :])
    half = (len(recorded) - len(_THEIR_CUT)) // 2
    if len(recorded) > _SHORTEST_CUT_OUTPUT and recorded[half:-half] == _THEIR_CUT:
        return _has_ends(now, recorded[:half], recorded[-half:])
    first, second = (_NUMBER.split(_NUMPY_SCALAR.sub(r"\1\2", text)) for text in (recorded, now))
    return (
        len(first) == len(second)
        and list(map(_squeezed, first[::2])) == list(map(_squeezed, second[::2]))
        and all(map(_same_number, first[1::2], second[1::2]))
    )


def _has_ends(whole: str, start: str, end: str) -> bool:
    whole = _squeezed(whole)
    return whole.startswith(_squeezed(start)) and whole.endswith(_squeezed(end))


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _same_number(first: str, second: str) -> bool:
    """Whole numbers must be equal to the last digit."""
    if first == second or (first.isdecimal() and second.isdecimal()):
        return first == second
    try:
        one, other = Decimal(first), Decimal(second)
        is_whole = first.isdecimal() or second.isdecimal()
        return one == other if is_whole else abs(one - other) <= _TOLERANCE * max(one, other)
    except ArithmeticError:  # An exponent of many digits.
        return False
