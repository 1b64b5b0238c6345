"""The reward callback: the only place where a gold answer meets a tree."""

from collections.abc import Awaitable, Callable, Sequence

from stepmine.schemas.protocols import Grader
from stepmine.schemas.records import Verdict
from stepmine.search.tree import Node

Reward = Callable[[Node], Awaitable[float | None]]
"""Labels the node where a rollout ended, and returns its reward, if it has one."""


def gold_reward(grader: Grader, golds: Sequence[str]) -> Reward:
    """Grade each answer once, and with it the output that the code printed."""

    async def reward(leaf: Node) -> float | None:
        if leaf.terminal and leaf.verdict is None:
            leaf.verdict = await grader.grade(golds, leaf.answer)
            leaf.printed_verdict = await grader.grade(golds, leaf.printed)
            leaf.printed_agrees = await _agree(grader, leaf)
        return leaf.reward

    return reward


async def _agree(grader: Grader, leaf: Node) -> bool:
    if leaf.answer is None or leaf.printed is None or leaf.disputed:
        return False
    if leaf.answer == leaf.printed or leaf.verdict is leaf.printed_verdict is Verdict.CORRECT:
        return True
    return await grader.same(leaf.answer, leaf.printed)
