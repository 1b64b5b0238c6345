"""The Grader that search uses: easy verdicts at once, the rest from a cache or a process."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from hashlib import blake2b

from stepmine.schemas.protocols import Grader
from stepmine.schemas.records import Verdict
from stepmine.tasks.math.decimals import compare_plain
from stepmine.tasks.math.pool import GraderPool, Question
from stepmine.tasks.math.quick import quick_verdict
from stepmine.tasks.math.readings import MAX_CHARACTERS
from stepmine.tasks.math.verdicts import CORRECT, any_of

CPU_SECONDS = 2.0
_PROCESSES = 2
_CACHED_VERDICTS = 100_000  # About 15 MB: keys are digests, so long answers cost no more.


@asynccontextmanager
async def open_grader(
    *, processes: int = _PROCESSES, cpu_seconds: float = CPU_SECONDS
) -> AsyncIterator[Grader]:
    """Start a grader for this event loop, on any thread, and end its processes on exit.

    A comparison that uses `cpu_seconds` of processor time is TIMEOUT; waiting for a busy machine
    does not count. Raises GraderUnavailable if a process cannot start or fails its self-test.
    """
    pool = GraderPool(processes, cpu_seconds)
    grader = _CachingGrader(pool)
    try:
        await pool.ask(("judge", "1", "1"))  # A broken installation fails now, not mid-search.
        yield grader
    finally:
        await grader.cancel()
        await pool.close()


class _CachingGrader:
    def __init__(self, pool: GraderPool) -> None:
        self._pool = pool
        self._cache: OrderedDict[bytes, Verdict] = OrderedDict()
        self._in_flight: dict[bytes, asyncio.Task[Verdict]] = {}

    async def grade(self, golds: Sequence[str], predicted: str | None) -> Verdict:
        if not predicted or predicted.isspace():
            return Verdict.NO_ANSWER
        verdicts = []
        for gold in [golds] if isinstance(golds, str) else golds:
            verdicts.append(
                quick_verdict(gold, predicted) or await self._ask(("judge", gold, predicted))
            )
            if verdicts[-1] is CORRECT:
                break
        return any_of(verdicts) if verdicts else Verdict.BAD_GOLD

    async def same(self, first: str, second: str) -> bool:
        first, second = sorted([first.strip(), second.strip()])
        if max(len(first), len(second)) > MAX_CHARACTERS:
            return first == second
        if verdict := compare_plain(first, second):
            return verdict is CORRECT and compare_plain(second, first) is CORRECT
        return await self._ask(("agree", first, second)) is CORRECT

    async def cancel(self) -> None:
        tasks = list(self._in_flight.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _ask(self, question: Question) -> Verdict:
        key = blake2b(ascii(question).encode(), digest_size=16).digest()
        if verdict := self._cache.get(key):
            self._cache.move_to_end(key)
            return verdict
        if key not in self._in_flight:
            self._in_flight[key] = asyncio.create_task(self._pool.ask(question))
            self._in_flight[key].add_done_callback(lambda task: self._settle(key, task))
        # Other callers may be waiting for this comparison, so one's cancellation must not end it.
        return await asyncio.shield(self._in_flight[key])

    def _settle(self, key: bytes, task: asyncio.Task[Verdict]) -> None:
        del self._in_flight[key]
        if not task.cancelled() and task.exception() is None:
            self._cache[key] = task.result()
            if len(self._cache) > _CACHED_VERDICTS:
                self._cache.popitem(last=False)
