"""What a method of `evaluate` decides: how to search, and how to choose from the tree."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from stepmine.evaluation.ballots import Ballot, count_ballots
from stepmine.evaluation.selectors import Selector
from stepmine.schemas.job import Job
from stepmine.schemas.records import Aggregation, Selection
from stepmine.search.answer_groups import AnswerGroups, Same
from stepmine.search.generator import Generator
from stepmine.search.scoring import solution_score
from stepmine.search.strategies import Strategy
from stepmine.search.tree import Tree


class Method(ABC):
    settings: ClassVar[tuple[str, ...]] = ()
    """The job's keys that it reads, beyond those that every method does."""
    selector: ClassVar[str]
    """Its own rule. `{}` stands for the aggregation of the reward model's scores."""
    is_sampled: ClassVar[bool] = False
    """Whether its solutions are independent, so that any subset is a fair smaller run."""
    is_greedy: ClassVar[bool] = False
    counts_votes: ClassVar[bool] = False
    """Whether it must tell which answers are the same."""
    needs_reward: ClassVar[bool] = False
    in_words: ClassVar[bool] = False
    """Whether it writes lines of prose, whatever the job's format, for a discriminator to check."""

    @abstractmethod
    def budget(self, job: Job) -> int:
        """Its size, by which its accuracy is reported."""

    @abstractmethod
    def strategy(
        self, job: Job, selection: Selection, same: Same, discriminator: Generator | None, /
    ) -> Strategy:
        """The search of one tree. Its one view of the task is whether two answers are the same."""

    def selection(self, job: Job, aggregations: tuple[Aggregation, ...]) -> Selection:
        own = self.selector.format(*aggregations)
        return Selection(job.evaluate.method, self.budget(job), own, aggregations)

    async def ballots(
        self, tree: Tree, selection: Selection, answers: AnswerGroups, seed: int
    ) -> list[Ballot]:
        """A search has one for each trajectory. Sampling has one for each sample, dead ends too.

        Samples are shuffled. A common solution tends to have an early node, so ties by node order
        would tell a subset what the whole pool thinks.
        """
        ends = tree.leaves()
        if self.is_sampled:
            ends = tree.ends()
            random.Random(seed).shuffle(ends)
        ballots = await count_ballots(ends, answers)
        if not selection.aggregations:
            return ballots
        own = selection.aggregations[0]
        return [replace(each, score=solution_score(tree, each.end, own)) for each in ballots]

    def selectors(
        self, tree: Tree, selection: Selection, ballots: Sequence[Ballot]
    ) -> dict[str, Selector]:
        """Every rule that the tree allows, by name."""
        found = {}
        if selection.votes or self.is_greedy:
            vote = Selector.of(ballots, [1.0] * len(ballots), votes=True)
            found["greedy" if self.is_greedy else "vote"] = vote
        for aggregation in selection.aggregations:
            scores = [solution_score(tree, ballot.end, aggregation) for ballot in ballots]
            found[f"best:{aggregation}"] = Selector.of(ballots, scores, votes=False)
            if selection.votes:
                found[f"weighted:{aggregation}"] = Selector.of(ballots, scores, votes=True)
        return found
