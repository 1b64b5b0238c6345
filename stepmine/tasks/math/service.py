"""The Grader that search uses: easy verdicts at once, the rest from a cache or a process."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from hashlib import blake2b

from async_lru import alru_cache

from stepmine.schemas.protocols import Grader
from stepmine.schemas.records import Verdict
from stepmine.tasks.math.asked import ANYTHING, Asked, asked_by
from stepmine.tasks.math.decimals import compare_plain
from stepmine.tasks.math.options import grade_options
from stepmine.tasks.math.pool import GraderPool, Question
from stepmine.tasks.math.quick import quick_verdict
from stepmine.tasks.math.readings import MAX_CHARACTERS
from stepmine.tasks.math.verdicts import CORRECT, any_of

CPU_SECONDS = 2.0
_PROCESSES = 2
_CACHED_VERDICTS = 20_000  # About 20 MB.


@asynccontextmanager
async def open_grader(
    *, processes: int = _PROCESSES, cpu_seconds: float = CPU_SECONDS
) -> AsyncIterator[Grader]:
    """Start a grader for this event loop, on any thread, and end its processes on exit.

    A comparison that uses `cpu_seconds` of processor time is TIMEOUT; waiting for a busy machine
    does not count. Raises GraderUnavailable if a process cannot start or fails its self-test.
    """
    pool = GraderPool(processes, cpu_seconds)
    # Callers with the same question share one comparison. Errors are not cached.
    ask = alru_cache(_CACHED_VERDICTS, key=_digest)(pool.ask)
    try:
        await pool.ask(
            ("judge", "1", "1", ANYTHING)
        )  # A broken installation fails now, not mid-search.
        yield _Grader(ask)
    finally:
        await ask.cache_close()
        await pool.close()


def _digest(question: Question) -> bytes:
    """The cache's key, so that long answers take no more room than short ones."""
    return blake2b(ascii(question).encode(), digest_size=16).digest()


class _Grader:
    def __init__(
        self, ask: Callable[[Question], Awaitable[Verdict]], asked: Asked = ANYTHING
    ) -> None:
        self._ask, self._asked = ask, asked

    def for_question(self, question: str) -> Grader:
        return _Grader(self._ask, asked_by(question))

    async def grade(self, golds: Sequence[str], predicted: str | None) -> Verdict:
        if not predicted or predicted.isspace():
            return Verdict.NO_ANSWER
        if isinstance(golds, str):
            return await self._any_of([golds], predicted)
        return await grade_options(self._any_of, golds, predicted)

    async def _any_of(self, golds: Sequence[str], predicted: str) -> Verdict:
        verdicts = []
        for gold in golds:
            texts = gold, predicted, self._asked
            verdicts.append(quick_verdict(*texts) or await self._ask(("judge", *texts)))
            if verdicts[-1] is CORRECT:
                break
        return any_of(verdicts) if verdicts else Verdict.BAD_GOLD

    async def same(self, first: str, second: str) -> bool:
        first, second = sorted([first.strip(), second.strip()])
        if max(len(first), len(second)) > MAX_CHARACTERS:
            return first == second
        if verdict := compare_plain(first, second):
            return verdict is CORRECT and compare_plain(second, first) is CORRECT
        return await self._ask(("agree", first, second, ANYTHING)) is CORRECT
