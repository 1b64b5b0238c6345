"""The steps that a reviewer is shown, and what it makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from stepmine.schemas.records import Action
from stepmine.schemas.review_tables import RIGHT, Failure
from stepmine.search.scoring import plain_step
from stepmine.search.tree import Node, Tree

NO_ERROR = -1


@dataclass(frozen=True)
class Review:
    """What came of one request. It has scores or a failure."""

    scores: Sequence[float] = ()
    """Of the steps that were asked about, up to and with the first wrong one."""
    reason: str | None = None
    failure: Failure | None = None
    prompt_tokens: int | None = None
    generated_tokens: int | None = None


class Reviewer(Protocol):
    async def review(self, tree: Tree, steps: Sequence[Node], start: int, seed: int) -> Review:
        """Judge `steps[start:]`, taking the earlier ones as right.

        Raises PromptTooLong, RequestRejected or PolicyUnavailable.
        """


def steps_to(tree: Tree, end: Node) -> list[Node]:
    """The steps that lead to a node. Thinking may correct itself, so it is not among them."""
    return [node for node in tree.path(end) if node.action is not Action.THINK]


def shown_text(node: Node) -> str:
    """A step's words, code and output, without its thinking."""
    return plain_step(replace(node.step, thinking="")) if node.step else node.text


def scores_for(steps: int, first_error: int) -> list[float]:
    """A verdict on a solution, as the scores of its steps. Those after the error get none."""
    return [1.0] * steps if first_error == NO_ERROR else [*[1.0] * first_error, 0.0]


def first_error(node_ids: Sequence[int], scores: Mapping[int, float]) -> int | None:
    """From 0, or NO_ERROR. None if a step before any wrong one has no score."""
    for index, node_id in enumerate(node_ids):
        if node_id not in scores:
            return None
        if scores[node_id] < RIGHT:
            return index
    return NO_ERROR
