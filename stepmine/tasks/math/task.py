"""Math problems with a short final answer, which a solution puts in a box."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from stepmine.formats.boxed import last_boxed
from stepmine.schemas.protocols import Grader, Task, grader_for
from stepmine.schemas.records import Problem, Step, Verdict
from stepmine.tasks.math import gold_fault, open_grader


class Math(Task):
    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with open_grader() as self._grader:
            yield

    def gold(self, text: str) -> str:
        if fault := gold_fault(text):
            raise ValueError(fault)
        return text

    def answer(self, steps: Sequence[Step]) -> str | None:
        return last_boxed("\n".join(step.reasoning for step in steps))

    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict:
        return await self._grader.grade(golds, predicted)

    def for_problem(self, problem: Problem) -> Grader:
        return grader_for(self._grader, problem.question)

    async def same(self, first: str, second: str) -> bool:
        return await self._grader.same(first, second)
