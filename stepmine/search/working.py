"""A solution's working: the code that its answer rests on, and the steps that it leaves unused."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepmine.schemas.records import Action
from stepmine.search.dataflow import calculates, checks, needless, prints
from stepmine.search.folding import cancelling, folded
from stepmine.search.outputs import printed_values
from stepmine.search.source import comments, shape, stated_once, statements
from stepmine.search.tree import Node, Tree

_SAYS_CHECK = re.compile(r"\b(?:check|verif|confirm|sanity)", re.IGNORECASE)
_ENDS_A_BLOCK = (Action.RUN, Action.CELL)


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
        try:
            return _working(tree, leaf)
        except RecursionError:
            return cls(None, (), "", ())

    def is_independent_of(self, other: "Working") -> bool:
        """A step that both share, or the same code under other names, would agree with itself."""
        return self.shape != other.shape and set(self.used).isdisjoint(other.used)


def _working(tree: Tree, leaf: Node) -> Working:
    path = tree.path(leaf)
    steps = {each: step for step in path for each in statements(step.code)}
    values = {node: each.value for node, each in folded(steps).items()}
    answering = _answering(path)
    excused = {*_exploring(path, answering), *filter(_says_check, path)}

    def is_result(statement: ast.stmt, step: Node) -> bool:
        if not answering:
            return _shows(statement, step)
        is_aside = step.action.is_code and _differs(values.get(statement), leaf.printed_as)
        return step in answering and _shows(statement, step) and not is_aside

    results = {each for each, step in steps.items() if step in excused or is_result(each, step)}
    idle = set(needless(list(steps), results))
    # A value counts as used if the working types it in again, or derives it a second time.
    left_out = {node for statement in idle for node in ast.walk(statement)}
    reused = {
        value
        for node, value in values.items()
        if node not in left_out and not (_is_number(node) and value in tree.givens)
    }
    faults = {each for each in idle if calculates(each) and values.get(each) not in reused}
    result = answering[-1] if answering else None
    used = {
        each: step
        for each, step in steps.items()
        if result and step.depth <= result.depth and each not in idle and calculates(each)
    }
    core = [each for each, step in steps.items() if step not in excused and not checks(each)]
    only_checked = set(needless(core, results))
    cancelled = {*cancelling(list(steps), stated_once(tree.question))} - only_checked
    unused = (
        step
        for statement, step in steps.items()
        if step not in excused and not cancelled.union(faults).isdisjoint(ast.walk(statement))
    )
    return Working(result, (*dict.fromkeys(used.values()),), shape(used), (*dict.fromkeys(unused),))


def _differs(value: float | None, printed: str | None) -> bool:
    """Whether both are known, and are not the same number."""
    try:
        return value is not None and not math.isclose(value, float(printed or ""))
    except ValueError:
        return False


def _is_number(node: ast.AST) -> bool:
    return isinstance(node.value if isinstance(node, ast.Assign) else node, ast.Constant)


def _shows(statement: ast.stmt, step: Node) -> bool:
    """Whether it may print. A cell echoes its last expression."""
    return prints(statement) or (step.action is Action.CELL and isinstance(statement, ast.Expr))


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


def _says_check(step: Node) -> bool:
    """Whether a step of a program opens by saying that it checks."""
    remarks = comments(step.code)
    return step.action.is_code and bool(remarks and _SAYS_CHECK.search(remarks[0][1][:30]))
