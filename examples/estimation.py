"""A task of your own: estimates, which are right within 5% of the gold.

stepmine generate JOB --problems FILE --set task.name=examples/estimation.py:Estimation
"""

import math
import re
from collections.abc import Sequence

from stepmine import Step, Task, Verdict

TOLERANCE = 0.05
BOX = re.compile(r"\\boxed\{([^{}]*)\}")


def number(text: str) -> float:
    """Raises ValueError for anything but a finite number."""
    if not math.isfinite(value := float(text.replace(",", ""))):
        raise ValueError("it is not finite")
    return value


class Estimation(Task):
    def gold(self, text: str) -> str:
        number(text)  # The error rejects the row at import.
        return text

    def answer(self, steps: Sequence[Step]) -> str | None:
        boxes = BOX.findall(steps[-1].reasoning)
        return boxes[-1] if boxes else None

    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict:
        try:
            is_close = any(
                abs(number(predicted) - number(gold)) <= TOLERANCE * abs(number(gold))
                for gold in golds
            )
        except ValueError:
            return Verdict.UNDECIDED  # WRONG would make it a rejected example.
        return Verdict.CORRECT if is_close else Verdict.WRONG
