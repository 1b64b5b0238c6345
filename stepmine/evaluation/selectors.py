"""Rules that choose one of a tree's solutions. Ties go to the earlier ballot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepmine.evaluation.ballots import Ballot


@dataclass(frozen=True)
class Selector:
    groups: np.ndarray
    """Each ballot's answer, or -1. One with no answer is chosen only if all are such."""
    weights: np.ndarray
    """From 0 up."""
    votes: bool
    """Whether the weights of equal answers add up. If not, the heaviest ballot wins."""

    @classmethod
    def of(cls, ballots: Sequence[Ballot], weights: Sequence[float], *, votes: bool) -> "Selector":
        groups = [-1 if ballot.group is None else ballot.group for ballot in ballots]
        return cls(np.array(groups, dtype=int), np.array(weights, dtype=float), votes)

    def winners(self, subsets: np.ndarray) -> np.ndarray:
        """The choice from each row of ballot numbers, which must ascend."""
        groups, weights = self.groups[subsets], self.weights[subsets]
        rows = np.arange(len(subsets))[:, None]
        if self.votes:
            totals = np.zeros((len(subsets), self.groups.max() + 2))
            np.add.at(totals, (rows, groups), weights)
            weights = totals[rows, groups]
        winners: np.ndarray = subsets[rows[:, 0], np.where(groups < 0, -1, weights).argmax(axis=1)]
        return winners

    def winner(self) -> int | None:
        """The choice from all ballots, if any has an answer."""
        if not (self.groups >= 0).any():
            return None
        return int(self.winners(np.arange(len(self.groups))[None])[0])
