"""Programming problems. A solution's last program is its answer, and hidden tests are the gold."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.protocols import Task
from stepmine.schemas.records import Step, Verdict
from stepmine.tasks.code import layouts
from stepmine.tasks.code.judge import Judge
from stepmine.tasks.code.programs import last_program
from stepmine.tasks.code.suites import as_gold

_MOST_OUTPUT_BYTES = 1 << 24


class Code(Task):
    """Without a sandbox it can only read problem files."""

    compares_answers = answer_is_printed = False
    instruction = "Your last Python program is your answer."
    defaults: Mapping[str, Any] = {"policy.format": "fenced"}
    question_columns, gold_columns = layouts.QUESTION_COLUMNS, layouts.TEST_COLUMNS

    def __init__(self, sandbox: SandboxSpec | None = None) -> None:
        self._sandbox = sandbox

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """The tests get a sandbox of their own, so none passes through the policy's."""
        async with AsyncExitStack() as stack:
            if self._sandbox:
                spec = self._sandbox.model_copy(update={"max_output_bytes": _MOST_OUTPUT_BYTES})
                self._judge = Judge(await stack.enter_async_context(open_sandbox(spec)))
            yield

    def read(self, question: str, gold: Any, row: Mapping[str, Any]) -> tuple[str, str]:
        question, suite = layouts.read_problem(question, gold, row)
        return question, as_gold(suite)

    def answer(self, steps: Sequence[Step]) -> str | None:
        return last_program(steps)

    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict:
        """Import gives each problem one gold."""
        return await self._judge.verdict(golds[0], predicted)
