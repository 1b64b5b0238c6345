"""The methods of `evaluate`, by name."""

from typing import ClassVar

from stepmine.evaluation.method import Method
from stepmine.evaluation.mutual import Mutual
from stepmine.schemas.job import Job
from stepmine.schemas.records import Selection
from stepmine.search.strategies import Strategy
from stepmine.search.strategies.beam import BeamSearch
from stepmine.search.strategies.deep_thinking import DeepThinking
from stepmine.search.strategies.sampling import Sampling


class PassAtK(Method):
    """It chooses no solution, and counts a problem if any of its samples is correct."""

    settings: ClassVar[tuple[str, ...]] = ("evaluate.samples",)
    selector, is_sampled = "pass", True

    def budget(self, job: Job) -> int:
        return job.evaluate.samples

    def strategy(self, job: Job, selection: Selection, *_: object) -> Strategy:
        return Sampling(selection.n)


class SelfConsistency(PassAtK):
    selector, counts_votes = "vote", True


class Greedy(PassAtK):
    settings = ()
    selector, is_greedy = "greedy", True

    def budget(self, job: Job) -> int:
        return 1


class BestOfN(PassAtK):
    settings = ("evaluate.samples", "evaluate.samples_from", "evaluate.aggregation")
    selector, needs_reward = "best:{}", True


class WeightedVote(BestOfN):
    selector, counts_votes = "weighted:{}", True


class Beam(Method):
    settings = ("evaluate.candidates", "evaluate.beam_width", "evaluate.aggregation")
    selector, needs_reward = "best:{}", True

    def budget(self, job: Job) -> int:
        return job.evaluate.beam_width

    def strategy(self, job: Job, selection: Selection, *_: object) -> Strategy:
        return BeamSearch(selection.n, selection.aggregations[0])


class Mcts(Method):
    settings = (
        *("evaluate.candidates", "evaluate.rollouts", "evaluate.trajectories"),
        *("evaluate.aggregation", "search.exploration"),
    )
    selector, needs_reward = "best:{}", True

    def budget(self, job: Job) -> int:
        return job.evaluate.trajectories

    def strategy(self, job: Job, selection: Selection, *_: object) -> Strategy:
        return DeepThinking(selection.n, job.evaluate.rollouts, selection.aggregations[0])


METHODS: dict[str, Method] = {
    "greedy": Greedy(),
    "pass_at_k": PassAtK(),
    "self_consistency": SelfConsistency(),
    "best_of_n": BestOfN(),
    "weighted_vote": WeightedVote(),
    "beam": Beam(),
    "mcts": Mcts(),
    "mutual": Mutual(),
}
