"""Whether two rows' golds are one answer in two spellings, as `3` and `3.0` are."""

import asyncio
from collections.abc import Collection

from stepmine.concurrency import wait_for
from stepmine.schemas.protocols import ProblemGrader, Task

Golds = tuple[str, ...]
_AT_ONCE = 256


def agreeing(task: Task | None, pairs: Collection[tuple[Golds, Golds]]) -> set[tuple[Golds, Golds]]:
    """The pairs whose two sides the task finds the same. An undecided pair is left out."""
    return wait_for(_agreeing(task, list(pairs))) if task and pairs else set()


async def _agreeing(task: Task, pairs: list[tuple[Golds, Golds]]) -> set[tuple[Golds, Golds]]:
    found: set[tuple[Golds, Golds]] = set()
    async with task.open():
        for start in range(0, len(pairs), _AT_ONCE):
            batch = pairs[start : start + _AT_ONCE]
            verdicts = await asyncio.gather(*(_agree(task, *pair) for pair in batch))
            found.update(pair for pair, agrees in zip(batch, verdicts, strict=True) if agrees)
    return found


async def _agree(grader: ProblemGrader, first: Golds, second: Golds) -> bool:
    same = [[await grader.same(one, other) for other in second] for one in first]
    first_within, second_within = all(map(any, same)), all(map(any, zip(*same, strict=True)))
    return (first_within and (second_within or _is_choice(second))) or (
        second_within and _is_choice(first)
    )


def _is_choice(golds: Golds) -> bool:
    """Whether they are an option's letter and its value. Either alone is then the same answer."""
    return len({len(gold) == 1 and gold.isupper() for gold in golds}) == 2
