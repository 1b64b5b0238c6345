"""A solution's working: the code that its answer rests on, and the steps that it leaves unused."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from stepmine.schemas.records import Action
from stepmine.search.dataflow import calculates, checks, names_read, needless, only_displays, prints
from stepmine.search.folding import folded, undoing
from stepmine.search.outputs import printed_values
from stepmine.search.source import comments, shape, stated_once, statements
from stepmine.search.tree import Node, Tree

_SAYS_CHECK = re.compile(r"\b(?:check(?:ing)?\b|verif|confirm|sanity)", re.IGNORECASE)
_ENDS_A_BLOCK = (Action.RUN, Action.CELL)
_UNITS = {7, 12, 24, 60, 100, 1000}
"""Code may type these to convert a unit, whatever they stand for in the question."""


@dataclass(frozen=True)
class Working:
    result: Node | None
    """The step that printed the answer, if one did."""
    used: tuple[Node, ...]
    """The steps that calculate it."""
    shape: str
    """How they are written, but for names, comments and layout."""
    unused: tuple[Node, ...]
    """The steps that calculate something that is never used, or that cancels out."""

    @classmethod
    def of(cls, tree: Tree, leaf: Node) -> "Working":
        """Empty for a task whose answer is not what the code computes."""
        with suppress(RecursionError):
            if leaf.owes_output:
                return _Analysis(tree, leaf).working()
        return cls(None, (), "", ())

    def is_independent_of(self, other: "Working") -> bool:
        """A step that both share, or the same code under other names, would agree with itself."""
        return self.shape != other.shape and set(self.used).isdisjoint(other.used)


class _Analysis:
    def __init__(self, tree: Tree, leaf: Node) -> None:
        self._tree, self._leaf, path = tree, leaf, tree.path(leaf)
        self._steps = {each: step for step in path for each in statements(step.code)}
        self._values = folded(self._steps)
        self._answering = _answering(path)
        exploring = set(_exploring(path, self._answering))
        self._excused = {
            each
            for each, step in self._steps.items()
            if step in exploring or _is_said_to_check(each, step)
        }
        self._results = {*self._excused, *filter(self._is_result, self._steps)}
        self._idle = set(needless(list(self._steps), self._results))

    def working(self) -> Working:
        result = self._answering[-1] if self._answering else None
        used = {
            each: step
            for each, step in self._steps.items()
            if result and step.depth <= result.depth and each not in self._idle and calculates(each)
        }
        faults = {*self._left_over(), *self._cancelled()}
        unused = {
            step: None
            for each, step in self._steps.items()
            if each not in self._excused and not faults.isdisjoint(ast.walk(each))
        }
        return Working(result, tuple(dict.fromkeys(used.values())), shape(used), tuple(unused))

    def _is_result(self, statement: ast.stmt) -> bool:
        """Whether it may have printed the answer. If nothing did, the model read all the output."""
        step = self._steps[statement]
        if not (
            prints(statement) or (step.action is Action.CELL and isinstance(statement, ast.Expr))
        ):
            return False
        is_aside = step.action.is_code and _differs(
            self._values.get(statement), self._leaf.printed_as
        )
        return not self._answering or (step in self._answering and not is_aside)

    def _left_over(self) -> Iterator[ast.stmt]:
        """A value counts as used if the working types it in again, or derives it a second time."""
        idle = {node for statement in self._idle for node in ast.walk(statement)}
        reused = {
            value
            for node, value in self._values.items()
            if node not in idle and not (_is_number(node) and value in self._tree.givens)
        }
        for each in self._idle:
            if (
                calculates(each)
                and not only_displays(each)
                and self._values.get(each) not in reused
            ):
                yield each

    def _cancelled(self) -> set[ast.AST]:
        """A check undoes the working on purpose."""
        found = set(undoing(list(self._steps), stated_once(self._tree.question) - _UNITS))
        if found:
            core = [each for each in self._steps if each not in self._excused and not checks(each)]
            checking = {*self._steps} - {*core} | {*needless(core, self._results)}
            found -= {node for statement in checking for node in ast.walk(statement)}
        return found


def _differs(value: float | None, printed: str | None) -> bool:
    """Whether both are known, and are not the same number."""
    try:
        return value is not None and not math.isclose(value, float(printed or ""))
    except ValueError:
        return False


def _is_number(node: ast.AST) -> bool:
    return isinstance(node.value if isinstance(node, ast.Assign) else node, ast.Constant)


def _answering(path: Sequence[Node]) -> list[Node]:
    """The steps that printed the answer."""
    leaf, printing = path[-1], [step for step in path if step.stdout.strip()]
    if leaf.printed_as is not None:
        return [step for step in printing if leaf.printed_as in printed_values(step.stdout)]
    return printing[-1:] if leaf.printed_agrees else []


def _exploring(path: Sequence[Node], answering: Sequence[Node]) -> Iterator[Node]:
    """The steps of each block that showed the model something other than the answer."""
    block: list[Node] = []
    for step in path:
        block.append(step)
        if step.action in _ENDS_A_BLOCK:
            is_seen = any(each.stdout.strip() or each.error for each in block)
            if is_seen and not set(block).intersection(answering):
                yield from block
            block = []


def _is_said_to_check(statement: ast.stmt, step: Node) -> bool:
    """Whether it takes up earlier values, under a comment that speaks of checking."""
    above = [text for line, text in comments(step.code) if line < statement.lineno]
    return bool(above and _SAYS_CHECK.search(above[-1]) and names_read(statement) - {"print"})
