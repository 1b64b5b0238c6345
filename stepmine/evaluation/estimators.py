"""What a smaller run would have got, from a pool of independent samples."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from stepmine.evaluation.selectors import Selector

MOST_SUBSETS = 256
"""A vote has no closed form. It is averaged over every subset, or over this many random ones."""


def budgets(pool: int) -> list[int]:
    """The powers of two below the pool's size, and that size."""
    return [2**power for power in range((pool - 1).bit_length())] + [pool]


def pass_at_k(pool: int, correct: int, k: int) -> float:
    """The chance that `k` samples, drawn without replacement, hold a correct one."""
    return 1 - math.comb(pool - correct, k) / math.comb(pool, k)


def expected_accuracy(selector: Selector, correct: Sequence[bool], n: int, seed: int) -> float:
    """The chance of a correct choice from `n` of the ballots, drawn without replacement."""
    hits, pool = np.array(correct, dtype=float), len(correct)
    if selector.votes and n > 1:
        return float(hits[selector.winners(_subsets(pool, n, seed))].mean())
    ranked = np.argsort(-np.where(selector.groups < 0, -1, selector.weights), kind="stable")
    return min(1.0, float(hits[ranked] @ _chances_to_lead(pool, n)))


@lru_cache(maxsize=64)
def _chances_to_lead(pool: int, n: int) -> np.ndarray:
    """For each rank, the chance that it is drawn and that none above it is."""
    subsets = math.comb(pool, n)
    return np.array([math.comb(pool - 1 - rank, n - 1) / subsets for rank in range(pool)])


@lru_cache(maxsize=16)
def _subsets(pool: int, n: int, seed: int) -> np.ndarray:
    if math.comb(pool, n) <= MOST_SUBSETS:
        return np.array(list(combinations(range(pool), n)))
    draws = np.random.default_rng([seed, n]).random((MOST_SUBSETS, pool))
    return np.sort(np.argpartition(draws, n - 1, axis=1)[:, :n], axis=1)
