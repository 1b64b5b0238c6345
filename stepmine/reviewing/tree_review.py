"""Reviewing some solutions of one tree, so that no step is judged twice."""

import hashlib
from collections.abc import Iterable, Sequence

from more_itertools import map_reduce

from stepmine.concurrency import together
from stepmine.reviewing.steps import Review, Reviewer, first_error, steps_to
from stepmine.schemas.errors import PromptTooLong, RequestRejected
from stepmine.schemas.records import Row
from stepmine.schemas.review_tables import Failure
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node, Tree

Steps = Sequence[Node]


class TreeReview:
    def __init__(self, tree: Tree, reviewer: Reviewer, earlier: Sequence[Row], seed: int) -> None:
        """`earlier` are the opinions that the same reviewer already has of this tree."""
        self._tree = tree
        self._reviewer = reviewer
        self._seed = derive_seed(seed, len(earlier))  # So that a retry draws anew.
        self._scores = {
            row["node_id"]: row["score"]
            for row in earlier
            if not row["failure"]
            and row["node_id"] < len(tree.nodes)
            and row["path_md5"] == self._hash(tree.nodes[row["node_id"]])
        }
        self._rows: list[Row] = []

    async def review(self, ends: Iterable[int]) -> list[Row]:
        """New rows of `opinions`, until each solution has a verdict or was asked about in vain."""
        await self._settle([steps_to(self._tree, self._tree.nodes[end]) for end in sorted(ends)])
        return sorted(self._rows, key=lambda row: (row["asked_id"], row["step"]))

    async def _settle(self, solutions: Iterable[Steps]) -> None:
        """Those that share their next unjudged step take turns. The others go at once."""
        waiting = (s for s in solutions if first_error(_ids(s), self._scores) is None)
        groups = map_reduce(waiting, lambda steps: steps[self._start(steps)].node_id)
        await together(map(self._take_turns, groups.values()))

    async def _take_turns(self, solutions: Sequence[Steps]) -> None:
        longest, *others = sorted(solutions, key=len, reverse=True)
        start = self._start(longest)
        self._keep(longest, start, await self._ask(longest, start))
        await self._settle(others)

    def _hash(self, node: Node) -> str:
        return path_md5(step.text for step in self._tree.path(node))

    def _start(self, steps: Steps) -> int:
        return next(i for i, step in enumerate(steps) if step.node_id not in self._scores)

    async def _ask(self, steps: Steps, start: int) -> Review:
        seed = derive_seed(self._seed, steps[-1].node_id)
        try:
            return await self._reviewer.review(self._tree, steps, start, seed)
        except RequestRejected as error:
            cause = Failure.TOO_LONG if isinstance(error, PromptTooLong) else Failure.SERVER_ERROR
            return Review(reason=str(error), failure=cause)

    def _keep(self, steps: Steps, start: int, review: Review) -> None:
        rows = opinion_rows([(step.node_id, self._hash(step)) for step in steps], start, review)
        self._scores |= {row["node_id"]: row["score"] for row in rows if not row["failure"]}
        self._rows += rows


def opinion_rows(steps: Sequence[tuple[int, str]], start: int, review: Review) -> list[Row]:
    """A row for each score, from `start` on; or for a failure, one at the solution's end.

    `steps` has each step's node and its `path_md5`.
    """
    scored = [(len(steps) - 1, None)] if review.failure else enumerate(review.scores, start)
    shared = {"asked_id": steps[-1][0], "failure": review.failure}
    rows: list[Row] = [
        {"node_id": node_id, "step": i + 1, "score": score, "path_md5": digest, **shared}
        for i, score in scored
        for node_id, digest in [steps[i]]
    ]
    for name in ("reason", "prompt_tokens", "generated_tokens"):
        rows[-1][name] = getattr(review, name)
    return rows


def path_md5(texts: Iterable[str]) -> str:
    """Of all the steps that lead to a node, as `reviews.sql` computes it."""
    return _md5("".join(map(_md5, texts)))


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _ids(steps: Steps) -> list[int]:
    return [step.node_id for step in steps]
