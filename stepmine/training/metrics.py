"""How well a scorer does on held-out problems, with intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

from stepmine.schemas.errors import StepmineError

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class PairAccuracy:
    pairs: int
    problems: int
    accuracy: float
    low: float
    high: float
    """With `low`, a 95% interval."""
    length_accuracy: float
    """The higher accuracy of two baselines: always the shorter side, or always the longer."""

    @property
    def beats_chance(self) -> bool:
        return self.low > 0.5


def pair_accuracy(
    problem_ids: Sequence[str], margins: Sequence[float], length_gaps: Sequence[int]
) -> PairAccuracy:
    """Each margin and gap is chosen minus rejected. A tie counts as half right."""
    credits = (np.sign(margins) + 1) / 2
    accuracy, longer = fmean(credits), fmean((np.sign(length_gaps) + 1) / 2)
    _, problem, sizes = np.unique(list(problem_ids), return_inverse=True, return_counts=True)

    # One problem's pairs are correlated, so the effective sample size is below their number. With
    # too few problems to estimate it, assume that they are perfectly correlated.
    n, groups = len(margins), len(sizes)
    spread = float(np.square(np.bincount(problem, credits) - accuracy * sizes).sum()) / n**2
    trials = n**2 / int(np.square(sizes).sum())
    if spread > 0 and groups >= 30:
        trials = min(n, accuracy * (1 - accuracy) / spread * (groups - 1) / groups)
    return PairAccuracy(n, groups, accuracy, *wilson(accuracy, trials), max(longer, 1 - longer))


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% interval."""
    weight = _Z**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return centre - margin, centre + margin


def require_finite(logits: Any) -> None:
    """Raises unless every value of a tensor is finite."""
    if not logits.isfinite().all():
        raise StepmineError("Training diverged: the logits are not finite. Lower learning_rate.")


@dataclass(frozen=True)
class RocAuc:
    """How well scores tell good examples from bad ones."""

    examples: int
    problems: int
    auc: float
    """The chance that a good example outscores a bad one."""
    low: float
    high: float
    """With `low`, a 95% interval."""

    @property
    def beats_chance(self) -> bool:
        return self.low > 0.5


def roc_auc(
    problem_ids: Sequence[str], scores: Sequence[float], labels: Sequence[bool]
) -> RocAuc | None:
    """None unless there are examples of both kinds.

    The interval is Wilson's, at the effective sample size that DeLong's variance gives when
    clustered by problem. With no variance or few problems, that size is the number of problems
    with an example of the rarer kind.
    """
    good, values = np.array(labels, dtype=bool), np.array(scores, dtype=float)
    if good.all() or not good.any():
        return None
    # Each example's own AUC, against all of the other kind.
    own = np.empty(len(good))
    own[good] = _share_below(values[good], values[~good])
    own[~good] = 1 - _share_below(values[~good], values[good])
    auc = float(own[good].mean())
    _, problem = np.unique(np.array(problem_ids), return_inverse=True)
    groups = int(problem.max()) + 1
    pulls = np.bincount(problem, (own - auc) / np.where(good, good.sum(), (~good).sum()))
    trials = float(min(len(set(problem[good])), len(set(problem[~good]))))
    if (spread := float(np.square(pulls).sum())) > 1e-12 and trials >= 10:
        trials = auc * (1 - auc) / spread * (groups - 1) / groups
    return RocAuc(len(good), groups, auc, *wilson(auc, trials))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A tie counts as half."""
    ordered = np.sort(others)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return ranks / (2 * len(others))
