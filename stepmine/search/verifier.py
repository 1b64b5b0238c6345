"""Verifiers: the only place where a gold answer meets a tree."""

from collections.abc import Sequence
from typing import Protocol

from stepmine.schemas.protocols import Grader
from stepmine.schemas.records import Grade, Verdict
from stepmine.search.tree import Node


class Verifier(Protocol):
    async def __call__(self, leaf: Node) -> Grade | None:
        """Grade the node at which a rollout ended; None for a dead end. It changes no node."""


class GoldVerifier:
    """Grades each answer once, and with it the output that the code printed."""

    def __init__(self, grader: Grader, golds: Sequence[str]) -> None:
        self._grader = grader
        self._golds = golds

    async def __call__(self, leaf: Node) -> Grade | None:
        if not leaf.terminal:
            return None
        if leaf.verdict is not None:
            return Grade(leaf.verdict, leaf.printed_verdict, leaf.printed_agrees)
        verdicts = await self._verdict(leaf.answer), await self._verdict(leaf.printed)
        return Grade(*verdicts, await self._agree(leaf, set(verdicts)))

    async def _verdict(self, answer: str | None) -> Verdict:
        if answer is None:
            return Verdict.NO_ANSWER
        return Verdict(await self._grader.grade(self._golds, answer))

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
