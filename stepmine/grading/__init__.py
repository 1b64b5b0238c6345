"""Answer comparison."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from fractions import Fraction

from stepmine.schemas.protocols import Grader
from stepmine.schemas.records import Verdict

__all__ = ["GRADER_VERSION", "gold_fault", "open_grader"]

GRADER_VERSION = "1"


def gold_fault(gold: str) -> str | None:
    """Say why a gold cannot be graded, or return None."""
    return None if gold.strip() else "it is empty"


def _number(text: str) -> Fraction | None:
    if len(text) > 100 or "e" in text.lower():
        return None
    try:
        return Fraction(text.replace(",", ""))
    except (ValueError, ZeroDivisionError):
        return None


def _compare(gold: str, predicted: str) -> Verdict:
    if gold.strip() == predicted.strip():
        return Verdict.CORRECT
    a, b = _number(gold), _number(predicted)
    if a is None or b is None:
        return Verdict.UNDECIDED
    return Verdict.CORRECT if abs(a - b) * 10**12 <= abs(a) else Verdict.WRONG


class _NumberGrader:
    async def grade(self, golds: Sequence[str], predicted: str | None) -> Verdict:
        if not predicted or not predicted.strip():
            return Verdict.NO_ANSWER
        verdicts = {_compare(gold, predicted) for gold in golds}
        order = (Verdict.CORRECT, Verdict.UNDECIDED, Verdict.WRONG)
        return next((verdict for verdict in order if verdict in verdicts), Verdict.BAD_GOLD)

    async def same(self, first: str, second: str) -> bool:
        return await self.grade([first], second) is Verdict.CORRECT


@asynccontextmanager
async def open_grader() -> AsyncIterator[Grader]:
    """Start a grader, and stop it on exit."""
    yield _NumberGrader()
