"""Verifiers: the only place where a gold answer meets a tree."""

from dataclasses import replace
from typing import Protocol

from more_itertools import unique_everseen

from stepmine.schemas.protocols import Task, as_grade
from stepmine.schemas.records import Grade, Problem, Verdict
from stepmine.search.outputs import printed_values
from stepmine.search.tree import Node

_MOST_GRADED = 32
"""Of the values printed, the last so many are graded. Earlier ones must be spelt as the answer."""


class Verifier(Protocol):
    async def __call__(self, leaf: Node) -> Grade | None:
        """Grade the node at which a rollout ended; None for a dead end. It changes no node."""


class GoldVerifier:
    """Grades each answer once, and with it the output that the code printed."""

    def __init__(self, task: Task, problem: Problem) -> None:
        self._grader, self._golds = task.for_problem(problem), problem.answers
        self._checks_output = task.answer_is_printed

    async def __call__(self, leaf: Node) -> Grade | None:
        if not leaf.terminal:
            return None
        if leaf.verdict is not None:
            printing = leaf.printed_verdict, leaf.printed_agrees, leaf.printed_as
            return Grade(leaf.verdict, *printing, leaf.scored)
        grade = await self._grade(leaf.answer)
        if not self._checks_output:
            return Grade(grade.verdict, reward=grade.reward)
        return replace(await self._with_output(leaf, grade.verdict), reward=grade.reward)

    async def _with_output(self, leaf: Node, verdict: Verdict) -> Grade:
        on_output = await self._verdict(leaf.printed)
        if (verdict, on_output) == (Verdict.WRONG, Verdict.CORRECT):
            return Grade(verdict, on_output, printed_agrees=False)
        value = await self._among_printed(leaf, verdict)
        agrees = value is not None or await self._agree(leaf, {verdict, on_output})
        return Grade(verdict, on_output, agrees, value)

    async def _grade(self, answer: str | None) -> Grade:
        if answer is None:
            return Grade(Verdict.NO_ANSWER)
        return as_grade(await self._grader.grade(self._golds, answer))

    async def _verdict(self, answer: str | None) -> Verdict:
        return (await self._grade(answer)).verdict

    async def _among_printed(self, leaf: Node, verdict: Verdict) -> str | None:
        """The last value printed that is the answer. Only a correct one may be spelt otherwise."""
        values = (value for text in leaf.outputs[::-1] for value in printed_values(text)[::-1])
        for index, value in enumerate(unique_everseen(values)):
            is_graded = verdict is Verdict.CORRECT and index < _MOST_GRADED
            if value == leaf.answer or (
                is_graded and await self._verdict(value) is Verdict.CORRECT
            ):
                return value
        return None

    async def _agree(self, leaf: Node, verdicts: set[Verdict]) -> bool:
        if (
            leaf.answer is None
            or leaf.printed is None
            or verdicts == {Verdict.CORRECT, Verdict.WRONG}
        ):
            return False
        if leaf.answer == leaf.printed or verdicts == {Verdict.CORRECT}:
            return True
        return await self._grader.same(leaf.answer, leaf.printed)


async def no_verifier(leaf: Node) -> Grade | None:
    """What a search is given at test time, where it must choose an answer without the gold."""
    raise RuntimeError("A test-time search may not ask whether an answer is right.")
