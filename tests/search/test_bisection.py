"""The search for first errors, with no model and no workspace."""

import random
from itertools import product

import numpy as np
import pytest

from stepmine.labeling import error_posterior
from stepmine.labeling.bisection import Bisection, Reason
from stepmine.labeling.error_posterior import ErrorPosterior
from stepmine.schemas.label_spec import LabelSpec

CHAIN = tuple(range(17))


class Completer:
    """`rate` gives each prefix's chance of success, or None if its completions are of no use."""

    def __init__(self, rate, seed=0):
        self.rate, self.rng, self.drawn = rate, random.Random(seed), 0

    async def __call__(self, wanted):
        self.drawn += sum(wanted.values())
        return {prefix: [self.draw(prefix) for _ in range(n)] for prefix, n in wanted.items()}

    def draw(self, prefix):
        return None if (rate := self.rate(prefix)) is None else self.rng.random() < rate


async def find(solutions, completer, **settings):
    return await Bisection(solutions, LabelSpec(**settings)).run(completer)


def test_the_posterior_is_that_of_trying_every_way_to_be_unsound():
    paths, parents = [(0, 1, 2, 3), (0, 1, 4), (0, 1, 2, 5), (0, 6)], [0, 0, 1, 2, 1, 2, 0]
    posterior = ErrorPosterior(paths, {3: False, 4: True, 6: False})
    hits, misses = [1, 2, 0, 0, 0, 0, 0], [2, 1, 3, 0, 0, 0, 0]
    posterior.update(np.array(hits), np.array(misses))
    first, total = np.zeros(7), 0
    for sound in ((True, *rest) for rest in product((True, False), repeat=6)):
        if sound[3] or sound[6] or any(sound[v] and not sound[parents[v]] for v in range(7)):
            continue
        weight = np.exp(error_posterior._LOG_PRIOR) * (1 if sound[4] else error_posterior._LUCK)
        for v in range(7):
            rate = posterior._rates[0 if sound[v] else 1, v]
            weight = weight * rate ** hits[v] * (1 - rate) ** misses[v]
            if v and sound[parents[v]]:
                weight = weight * np.exp((posterior._holds if sound[v] else posterior._errs)[v])
        total += weight.sum()
        first += [weight.sum() * (sound[parents[v]] and not sound[v]) for v in range(7)]
    assert posterior.first_errors(paths[0]) == pytest.approx(first[1:4] / total)
    assert posterior.first_errors(paths[2])[:2] == pytest.approx(first[1:3] / total)


async def test_a_sure_completer_finds_every_position_in_a_few_completions():
    for error in range(16):
        completer = Completer(lambda prefix, error=error: float(prefix <= error))
        found = (await find({CHAIN: False}, completer))[CHAIN]
        assert (found.reason, found.suspect) == (Reason.FOUND, error)
        assert completer.drawn <= 8 * 15 / 5


async def test_labels_are_as_often_right_as_they_claim_though_the_completer_recovers():
    claimed = right = 0
    for seed in range(48):
        completer = Completer(lambda prefix, e=seed % 16: 0.6 if prefix <= e else 0.06, seed)
        found = (await find({CHAIN: False}, completer, min_confidence=0.9))[CHAIN]
        claimed += found.reason is Reason.FOUND
        right += found.reason is Reason.FOUND and found.suspect == seed % 16
    assert claimed >= 45
    assert right >= 0.85 * claimed


async def test_solutions_with_one_faulty_beginning_cost_about_as_much_as_one():
    paths = [(*range(9), *range(start, start + 8)) for start in range(9, 57, 8)]
    completer = Completer(lambda prefix: float(prefix <= 5))
    found = await find(dict.fromkeys(paths, False), completer)
    assert {(each.reason, each.suspect) for each in found.values()} == {(Reason.FOUND, 5)}
    assert completer.drawn <= 24


async def test_a_right_solution_vouches_for_its_prefixes():
    wrong, drawn = (0, 1, 2, 3, 4), []
    for right in ([], [(0, 1, 2, 3, 5)], [(0, 1, 2, 3, 5), (0, 1, 2, 3, 6)]):
        completer = Completer(lambda _: 1.0)
        found = (await find(dict.fromkeys(right, True) | {wrong: False}, completer))[wrong]
        assert (found.reason, found.suspect) == (Reason.FOUND, 3)
        drawn.append(completer.drawn)
    assert drawn[0] > drawn[1] > drawn[2] == 0


@pytest.mark.parametrize("path", [(0, 1), CHAIN])
@pytest.mark.parametrize(("rate", "reason"), [(0.0, Reason.UNSOLVED), (None, Reason.UNUSABLE)])
async def test_a_completer_that_never_succeeds_blames_no_step(path, rate, reason):
    completer = Completer(lambda _: rate)
    found = (await find({path: False}, completer, patience=10))[path]
    assert (found.reason, found.suspect) == (reason, None)
    assert 10 <= completer.drawn <= 13


async def test_completions_of_no_use_are_not_failures():
    completer = Completer(lambda prefix: 1.0 if prefix <= 8 else None)
    found = (await find({CHAIN: False}, completer, completions=30))[CHAIN]
    assert (found.reason, completer.drawn) == (Reason.UNUSABLE, 30)


async def test_a_small_budget_gives_a_suspect_and_no_label():
    completer = Completer(lambda prefix: float(prefix <= 12))
    found = (await find({CHAIN: False}, completer, completions=3))[CHAIN]
    assert (found.reason, completer.drawn) == (Reason.UNCERTAIN, 3)
    assert 0 < found.confidence < 0.6
