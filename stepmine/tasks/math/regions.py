"""Sets of real numbers, however written: intervals, unions, or inequalities in one variable.

The end points of both sets cut the line into points and gaps. Two sets are equal when they hold
the same ones, so `[1,2] ∪ [2,3]` equals `1 <= x <= 3` with no algebra.
"""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from operator import and_, or_, sub
from typing import TypeGuard

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.evaluate import Undefined
from stepmine.tasks.math.scalars import COUNTERS, compare_scalars, real_value
from stepmine.tasks.math.tree import (
    ARRAY,
    CONSTANTS,
    REALS,
    Combination,
    Group,
    Number,
    Quantity,
    RealInterval,
    Relation,
    Scalar,
    Symbol,
    Tree,
    is_scalar,
)
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG

_OPERATORS: dict[str, Callable[[set[int], set[int]], set[int]]] = {
    "or": or_, "and": and_, "without": sub,
}  # fmt: skip
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}


def compare_regions(gold: Tree, predicted: Tree) -> Verdict | None:
    """None unless both are sets of real numbers with constant ends."""
    line = _Line()
    try:
        # The first pass only collects the end points.
        line.cells(gold), line.cells(predicted)
        line.sort()
        ours, theirs = line.cells(gold), line.cells(predicted)
    except Undefined:
        return None
    if ours == theirs:
        return UNDECIDED if len(line.unknowns) > 1 else CORRECT
    match predicted:
        case Combination("and", parts) if all(isinstance(part, Relation) for part in parts):
            # `x < 1 and x > 4` may list two pieces.
            if not theirs and reduce(or_, map(line.cells, parts)) == ours:
                return UNDECIDED
    # `n > 2` is `n >= 3`, and `1 <= x <= 3` is `1, 2, 3`, if the question is about integers.
    is_list = len(ours) > 1 and not any(cell % 2 for cell in ours)
    if line.unknowns and (is_list or line.unknowns <= COUNTERS):
        whole = line.integer_cells()
        if ours & whole and ours & whole == theirs & whole:
            return UNDECIDED
    return WRONG


def may_be_interval(group: Group) -> bool:
    """Whether a bracketed pair could be an interval: it is not shown to run backwards."""
    if len(group.items) != 2 or group.brackets in ("", "{}", ARRAY):
        return False
    try:
        low, high = (_amount(item) for item in group.items)
    except Undefined:
        return False
    try:
        return bool(real_value(low) < real_value(high))
    except Undefined:
        return True


class _Line:
    """Cell 2i is the i-th end point, and cell 2i + 1 the gap after it."""

    def __init__(self) -> None:
        self.points: list[Scalar] = [REALS.low, REALS.high]
        self.unknowns: set[str] = set()
        self._sorted = False

    def sort(self) -> None:
        self.points.sort(key=real_value)
        self._sorted = True

    def integer_cells(self) -> set[int]:
        """The cells that hold an integer, or a positive one if all ends are positive.

        There are none unless every end is an integer.
        """
        ends = [real_value(point) for point in self.points]
        if not all(isinstance(p, Number) and p.value.denominator == 1 for p in self.points[1:-1]):
            return set()
        if ends[1] > 0:
            ends[0] = 0
        gaps = {2 * i + 1 for i, (low, high) in enumerate(pairwise(ends)) if high - low > 1}
        return gaps | set(range(2, 2 * len(ends) - 2, 2))

    def cells(self, region: Tree) -> set[int]:
        match region:
            case RealInterval(brackets, low, high):
                return self._between(brackets, low, high)
            case Group("{}", items):
                return {self._cell(item) for item in items}
            case Group("", items):
                parts = [self.cells(item) for item in items]
                # A comma means "and" in `x > 1, x < 5`, and "or" in `x < 1, x > 5`.
                common = reduce(and_, parts)
                return common if common and isinstance(items[0], Relation) else reduce(or_, parts)
            case Group(brackets, (low, high)) if may_be_interval(region):
                return self._between(brackets, low, high)
            case Combination(operator, members):
                return reduce(_OPERATORS[operator], map(self.cells, members))
            case Relation(sides, signs):
                links = zip(pairwise(sides), signs, strict=True)
                return reduce(and_, (self._solve(a, sign, b) for (a, b), sign in links))
        return {self._cell(region)}

    def _solve(self, left: Tree, sign: str, right: Tree) -> set[int]:
        if _is_unknown(right) and sign in _MIRRORED:
            left, sign, right = right, _MIRRORED[sign], left
        if not _is_unknown(left):
            raise Undefined
        self.unknowns.add(left.name)
        match sign:
            case "<" | "<=":
                return self._between("(]" if sign == "<=" else "()", REALS.low, right)
            case ">" | ">=":
                return self._between("[)" if sign == ">=" else "()", right, REALS.high)
            case "!=":
                return self.cells(REALS) - {self._cell(right)}
        return self.cells(right)

    def _between(self, brackets: str, low: Tree, high: Tree) -> set[int]:
        first = self._cell(low) + (brackets[0] == "(")
        last = self._cell(high) - (brackets[1] == ")")
        # Infinity is never a member, whichever bracket stands beside it.
        return set(range(max(first, 1), min(last + 1, 2 * len(self.points) - 2)))

    def _cell(self, end: Tree) -> int:
        point = _amount(end)
        real_value(point)
        for index, known in enumerate(self.points):
            verdict = compare_scalars(known, point)
            if verdict is CORRECT:
                return 2 * index
            if verdict is UNDECIDED:
                raise Undefined
        if self._sorted:
            raise Undefined
        self.points.append(point)
        return 2 * len(self.points) - 2


def _amount(end: Tree) -> Scalar:
    if isinstance(end, Quantity) and end.unit == "°":
        return end.amount
    if not is_scalar(end):
        raise Undefined
    return end


def _is_unknown(side: Tree) -> TypeGuard[Symbol]:
    return isinstance(side, Symbol) and side.name not in CONSTANTS
