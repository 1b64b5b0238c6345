"""Mutual reasoning: a second model finishes each solution from its beginning, and must agree."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from stepmine.evaluation.ballots import Ballot, count_ballots
from stepmine.evaluation.method import Method
from stepmine.evaluation.selectors import Selector
from stepmine.formats import lines
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.job import Job, MutualSpec
from stepmine.schemas.records import Action, Aggregation, Selection
from stepmine.search.answer_groups import AnswerGroups, Same
from stepmine.search.expander import Expander
from stepmine.search.generator import SOLVE, Generator
from stepmine.search.seeds import derive_seed
from stepmine.search.strategies import Strategy
from stepmine.search.strategies.mutual import MutualSearch, vote_share
from stepmine.search.tree import Node, Tree
from stepmine.search.verifier import Verifier


class Mutual(Method):
    settings = ("mutual",)
    selector, in_words = "mutual", True
    counts_votes = True

    def budget(self, job: Job) -> int:
        return job.mutual.rollouts

    def strategy(
        self, job: Job, selection: Selection, same: Same, discriminator: Generator | None
    ) -> Strategy:
        if discriminator is None:
            return MutualSearch(job.mutual, AnswerGroups(same))
        return _CheckedSearch(job.mutual, AnswerGroups(same), discriminator)

    def selection(self, job: Job, aggregations: tuple[Aggregation, ...]) -> Selection:
        checked = super().selection(job, aggregations)
        return checked if job.discriminator else replace(checked, selector="generator")

    async def ballots(
        self, tree: Tree, selection: Selection, answers: AnswerGroups, seed: int
    ) -> list[Ballot]:
        return await scored_ballots(tree, answers)

    def selectors(
        self, tree: Tree, selection: Selection, ballots: Sequence[Ballot]
    ) -> dict[str, Selector]:
        found = super().selectors(tree, selection, ballots)
        found["generator"] = Selector.of(ballots, [b.score or 0 for b in ballots], votes=False)
        if selection.selector == self.selector:
            # A solution that the discriminator agrees with has its own vote, so a score above 0.
            agreed = [(ballot.score or 0) * bool(ballot.agreed) for ballot in ballots]
            checked = Selector.of(ballots, agreed, votes=False)
            found[self.selector] = checked if any(agreed) else found["vote"]
        return found


async def scored_ballots(tree: Tree, answers: AnswerGroups) -> list[Ballot]:
    """A solution's score is its rollout's reward times its answer's confidence."""
    return [
        replace(
            each,
            score=await vote_share(each.end, answers) * each.confidence,
            agreed=await _agrees(each.end, answers),
        )
        for each in await count_ballots(tree.leaves(), answers)
    ]


async def _agrees(leaf: Node, answers: AnswerGroups) -> bool | None:
    """Whether the discriminator came to the same answer. None if it was not asked."""
    for check in leaf.children:
        if check.action is Action.CHECK:
            return await answers.group(check.answer) == await answers.group(leaf.answer)
    return None


@dataclass(frozen=True)
class _CheckedSearch:
    spec: MutualSpec
    answers: AnswerGroups
    discriminator: Generator

    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        """Solutions are checked by falling score. The first to pass wins, so checks end there."""
        await MutualSearch(self.spec, self.answers).search(tree, expander, verifier)
        ballots = await scored_ballots(tree, self.answers)
        for ballot in sorted(ballots, key=lambda ballot: -(ballot.score or 0)):
            if ballot.group is not None:
                tree.add(ballot.end, await self._check(expander, ballot.end))
                if await _agrees(ballot.end, self.answers) and not self.spec.check_all:
                    return

    async def _check(self, expander: Expander, leaf: Node) -> Node:
        tree, seed = expander.tree, derive_seed(expander.seed, leaf.node_id, "check")
        start = lines.masked(tree.text(leaf), self.spec.shown, random.Random(seed).random())
        prompt = "decompose" if lines.SUBQUESTION in start else SOLVE
        request = self.discriminator.request(tree, start, lines.END_OF_SOLUTION, prompt)
        check = Node(Action.CHECK, start)
        with suppress(PromptTooLong):
            (completion,) = await self.discriminator.policy.sample(
                replace(request, seed=seed, affinity=f"{expander.seed:x}")
            )
            tree.prompt_tokens += completion.prompt_tokens
            parse = partial(lines.parse_action, Action.REST, start)
            rest = expander.candidate(leaf, completion, parse)
            check.text, check.answer = rest.text, rest.answer
            check.generated_tokens, check.endpoint = rest.generated_tokens, rest.endpoint
        return check
