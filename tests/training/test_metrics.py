import random
from statistics import NormalDist

import pytest

from stepmine.training.metrics import pair_accuracy, roc_auc


def test_a_case_worked_by_hand():
    found = pair_accuracy(list("aabc"), [2, 0, -1, 0.5], [-3, -1, -2, 4])
    assert (found.pairs, found.problems) == (4, 3)
    assert (found.accuracy, found.length_accuracy) == (2.5 / 4, 3 / 4)
    assert not found.beats_chance


@pytest.mark.parametrize("problems", [5, 40, 200])
def test_a_guesser_seldom_passes_though_its_guesses_come_in_clumps(problems):
    rng, passes = random.Random(0), 0
    for _ in range(400):
        guesses = [(str(n), rng.gauss()) for n in range(problems)]
        ids, margins = zip(*(g for g in guesses for _ in range(rng.randint(1, 12))), strict=True)
        passes += pair_accuracy(ids, margins, [1] * len(ids)).beats_chance
    assert passes <= 16


def test_a_scorer_that_is_right_two_times_in_three_passes():
    margins = [1, 1, -1] * 50
    assert pair_accuracy([str(n // 2) for n in range(150)], margins, margins).beats_chance


def test_the_auc_is_the_share_of_pairs_in_order():
    found = roc_auc(list("abcde"), [3, 2, 2, 1, 0], [True, True, False, False, True])
    assert (found.auc, found.examples, found.beats_chance) == (pytest.approx(3.5 / 6), 5, False)
    assert roc_auc(["a", "b"], [1, 2], [True, True]) is None


def test_the_aucs_interval_holds_its_level_though_a_problems_examples_move_together():
    rng, truth, hits = random.Random(0), NormalDist().cdf(1 / 2**0.5), 0
    for _ in range(300):
        problems = [(str(n), rng.random() < 0.4, rng.gauss(0, 1)) for n in range(60)]
        ids, scores, labels = zip(
            *[(n, noise + good, good) for n, good, noise in problems] * 4, strict=True
        )
        found = roc_auc(ids, scores, labels)
        hits += found.low <= truth <= found.high
    assert 0.91 <= hits / 300 <= 0.99
