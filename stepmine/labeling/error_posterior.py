"""Where wrong solutions first went wrong: an exact posterior on the tree of their prefixes.

A step is sound or not, and every step after an unsound one is unsound. A wrong answer is unsound,
and a right one seldom is. From a sound prefix that is a share f of its solution, the completer
succeeds at the rate s = p ** (1 - progress * f), and from an unsound one at recovery * s. It may
also be right by coincidence. These numbers, and how often the solutions' author errs, are unknown
for each problem and are summed out over a grid. So failures count for more where the completer has
shown that it can succeed.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

# Each value has its prior weight.
_SOLVE_RATES = {0.01: 1, 0.05: 1, 0.12: 1, 0.22: 1, 0.35: 1, 0.5: 1, 0.65: 1, 0.8: 1, 0.95: 1}
_PROGRESS = {0.0: 1, 0.5: 1, 1.0: 1}
_RECOVERY = {0.01: 5, 0.08: 4, 0.25: 1}
_COINCIDENCE = {0.0: 3, 0.03: 1}
_AXES = _SOLVE_RATES, _PROGRESS, _RECOVERY, _COINCIDENCE
_COMPLETERS = np.array(list(product(*_AXES))).T
_LOG_PRIOR = np.log(list(product(*(axis.values() for axis in _AXES)))).sum(axis=1)

_AUTHORS = np.array([[0.3], [0.7], [0.97]])
"""The share of an author's solutions that hold a wrong step. Each is as likely as another."""
_LUCK = 0.05
"""The chance that a stored solution with a wrong step has the right answer."""
_SUREST = 0.97
"""No prefix is taken to succeed more often, so that one failure never proves it unsound."""


class ErrorPosterior:
    """Prefixes are numbered so that parents come first. Number 0 is the question alone.

    Arrays go by prefix, by author where that matters, and by completer.
    """

    def __init__(self, paths: Sequence[Sequence[int]], is_right: Mapping[int, bool]) -> None:
        """A path lists a solution's prefixes from 0 to its end. `is_right` has the graded ends."""
        size = 1 + max(map(max, paths))
        self._parents = np.zeros(size, int)
        depths, lengths, solutions = np.zeros((3, size, 1))
        for path in map(list, paths):
            self._parents[path[1:]] = path[:-1]
            depths[path, 0] = range(len(path))
            lengths[path] += len(path) - 1
            solutions[path] += 1
        lengths /= solutions
        solve_rate, progress, recovery, coincidence = _COMPLETERS
        rates = np.minimum(solve_rate ** (1 - progress * depths / lengths), _SUREST)
        self._rates = coincidence + (1 - coincidence) * np.array([rates, recovery * rates])
        """The chance of a success if the prefix is sound, and if it is not."""
        # With this hazard, each step of a lone solution is as likely to be its first error.
        hazards = _AUTHORS / (lengths[:, None] - _AUTHORS * (depths[:, None] - 1))
        self._errs, self._holds = np.log(hazards), np.log1p(-hazards)
        self._ends = np.zeros((2, size, 1, 1))
        for end, right in is_right.items():
            self._ends[:, end, 0, 0] = (0, np.log(_LUCK)) if right else (-np.inf, np.log1p(-_LUCK))
        self.update(np.zeros(size, int), np.zeros(size, int))

    def update(self, successes: Counts, failures: Counts) -> None:
        """Condition on all the graded completions so far, by prefix."""
        tried = np.flatnonzero(successes + failures)
        hits, misses, rates = successes[tried, None], failures[tried, None], self._rates[:, tried]
        # The log likelihood of all that is seen at and below a prefix, if it is sound and if not.
        sound, unsound = seen = self._ends + np.zeros((len(_AUTHORS), len(_LOG_PRIOR)))
        seen[:, tried] += (hits * np.log(rates) + misses * np.log1p(-rates))[:, :, None]
        erred = np.zeros_like(sound)
        for prefix in range(len(sound) - 1, 0, -1):
            here = self._errs[prefix] + unsound[prefix]
            either = np.logaddexp(self._holds[prefix] + sound[prefix], here)
            erred[prefix] = np.exp(here - either)
            sound[self._parents[prefix]] += either
            unsound[self._parents[prefix]] += unsound[prefix]
        # From here on they are probabilities, jointly with each author and completer.
        still_sound = np.zeros_like(sound)
        still_sound[0] = np.exp(_LOG_PRIOR + sound[0] - (_LOG_PRIOR + sound[0]).max())
        still_sound[0] /= still_sound[0].sum()
        for prefix in range(1, len(sound)):
            still_sound[prefix] = still_sound[self._parents[prefix]] * (1 - erred[prefix])
        self._still_sound = still_sound.sum(axis=1)

    def first_errors(self, path: Sequence[int]) -> Floats:
        """For each step, the chance that it is the first error. The last has that of none too."""
        chances: Floats = self._joint(path).sum(axis=1)
        return chances

    def gains(self, path: Sequence[int]) -> Floats:
        """For each prefix but the whole, what one more completion would tell of that, in nats."""
        first, (sound, unsound) = self._joint(path), self._rates[:, list(path[:-1])]
        chances = first.sum(axis=1)
        # By first error and prefix: the chance of that error and of a success.
        both = np.tril(first @ sound.T) + np.triu(first @ unsound.T, 1)
        given_error = _entropy(both / np.maximum(chances, 1e-300)[:, None])
        gains: Floats = _entropy(both.sum(axis=0)) - chances @ given_error
        return gains

    def _joint(self, path: Sequence[int]) -> Floats:
        joint: Floats = -np.diff(self._still_sound[list(path[:-1])], axis=0, append=0)
        return joint


def _entropy(chances: Floats) -> Floats:
    chances = np.clip(chances, 1e-12, 1 - 1e-12)
    nats: Floats = -chances * np.log(chances) - (1 - chances) * np.log1p(-chances)
    return nats
