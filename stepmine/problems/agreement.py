"""Whether two rows' golds are one answer in two spellings, as `3` and `3.0` are."""

import asyncio
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from stepmine.grading import open_grader
from stepmine.schemas.protocols import Grader

Golds = tuple[str, ...]
_AT_ONCE = 256


def agreeing(pairs: Collection[tuple[Golds, Golds]]) -> set[tuple[Golds, Golds]]:
    """The pairs whose sides accept the same answers. One that the grader cannot decide does not."""
    if not pairs:
        return set()
    # In a thread of its own, because a notebook's thread already runs an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _agreeing(list(pairs))).result()


async def _agreeing(pairs: list[tuple[Golds, Golds]]) -> set[tuple[Golds, Golds]]:
    found: set[tuple[Golds, Golds]] = set()
    async with open_grader() as grader:
        for start in range(0, len(pairs), _AT_ONCE):
            batch = pairs[start : start + _AT_ONCE]
            verdicts = await asyncio.gather(*(_agree(grader, *pair) for pair in batch))
            found.update(pair for pair, agrees in zip(batch, verdicts, strict=True) if agrees)
    return found


async def _agree(grader: Grader, first: Golds, second: Golds) -> bool:
    same = [[await grader.same(one, other) for other in second] for one in first]
    return all(map(any, same)) and all(map(any, zip(*same, strict=True)))
