"""The estimators against brute force: each rule, written out plainly, on every subset."""

from collections import Counter
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepmine.evaluation.estimators import budgets, expected_accuracy, pass_at_k
from stepmine.evaluation.selectors import Selector

# An answer (0 is correct, -1 is none) and a score. Scores tie often, and add up exactly.
pools = st.lists(
    st.tuples(st.integers(-1, 3), st.sampled_from([0, 0.25, 0.5, 1])), min_size=1, max_size=9
)
quick = settings(max_examples=150, derandomize=True, deadline=None)


def best(samples):
    answered = [each for each in samples if each[0] >= 0]
    return max(answered, key=lambda each: each[1], default=(-1, 0))[0]


def weighted(samples):
    totals = Counter()
    for answer, score in samples:
        if answer >= 0:
            totals[answer] += score
    return max(totals, key=totals.get, default=-1)


def estimate(pool, n, votes):
    answers, scores = map(np.array, zip(*pool, strict=True))
    return expected_accuracy(Selector(answers, scores, votes), list(answers == 0), n, seed=0)


@quick
@given(pools)
def test_pass_at_k(pool):
    correct = [answer == 0 for answer, _ in pool]
    for k in range(1, len(pool) + 1):
        brute = fmean(map(any, combinations(correct, k)))
        assert pass_at_k(len(pool), sum(correct), k) == pytest.approx(brute)


@quick
@given(pools)
@pytest.mark.parametrize(("rule", "votes"), [(best, False), (weighted, True)])
def test_best_of_n_and_votes(rule, votes, pool):
    for n in range(1, len(pool) + 1):
        brute = fmean(rule(subset) == 0 for subset in combinations(pool, n))
        assert estimate(pool, n, votes) == pytest.approx(brute)


def test_a_vote_over_too_many_subsets_is_sampled_closely():
    pool = [(answer, 1) for answer in (1, 0, 2, 0, 1, -1, 0, 3, 1, 0, 2, 0, 1, 0)]
    brute = fmean(weighted(subset) == 0 for subset in combinations(pool, 5))
    assert 0 < abs(estimate(pool, 5, votes=True) - brute) < 0.06  # Two standard errors.


def test_a_large_pool_overflows_nothing():
    pool = [(rank % 2, 1 - rank / 4096) for rank in range(4096)]
    assert estimate(pool, 2048, votes=False) == pytest.approx(2 / 3, abs=1e-3)
    assert pass_at_k(4096, 1, 2048) == 0.5


def test_budgets_double_up_to_the_pool():
    assert [budgets(n) for n in (1, 2, 6, 8)] == [[1], [1, 2], [1, 2, 4, 6], [1, 2, 4, 8]]
