"""Finding first errors with few completions, each drawn from the prefix where it tells most."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from stepmine.labeling.error_posterior import ErrorPosterior, Floats
from stepmine.schemas.label_spec import LabelSpec

Path = tuple[int, ...]
"""A solution's prefixes, from the question alone, which is 0, to the whole."""
Complete = Callable[[Mapping[int, int]], Awaitable[Mapping[int, Sequence[bool | None]]]]
"""Draws so many completions from each prefix. Each is right, wrong, or None: no evidence."""

_OPENING = 3
"""After this many completions with no success, only the question alone is tried."""
_LEAST_GAIN = 0.005
"""A solution is given up if no completion would tell this many nats about it."""
_GROWTH = 4
"""A prefix gets one more completion at a time for each this many that it has had."""


class Reason(StrEnum):
    """What a first error rests on, or why it is unknown."""

    CORRECT = "correct"
    FOUND = "found"
    NOT_GRADED = "not_graded"
    IN_THINKING = "in_thinking"
    UNSOLVED = "unsolved"
    UNUSABLE = "unusable"
    UNCERTAIN = "uncertain"


@dataclass(frozen=True)
class Finding:
    reason: Reason
    suspect: int | None = None
    """The likeliest first error, from 0."""
    confidence: float | None = None


class Bisection:
    """One problem's solutions. They share every completion of a common prefix."""

    def __init__(self, is_right: Mapping[Path, bool | None], spec: LabelSpec) -> None:
        """None is for a solution with no answer. Its last step is suspected if no other is."""
        self._spec = spec
        self._wrong = wrong = [path for path, right in is_right.items() if not right]
        ends = {path[-1]: right for path, right in is_right.items() if right is not None}
        self._posterior = ErrorPosterior(list(is_right), ends)
        size = 1 + max(map(max, is_right))
        self.successes, self.failures, self.unusable = np.zeros((3, size), int)
        """By prefix. They may be given the counts of an earlier call."""
        self.spent = dict.fromkeys(wrong, 0.0)
        """Each wrong solution's share of the completions."""
        # With no right answer at all, the gold itself may be what is wrong.
        self._by_the_tree = {path: self._likeliest(path) for path in wrong if any(ends.values())}

    async def run(self, complete: Complete) -> dict[Path, Finding]:
        while True:
            self._posterior.update(self.successes, self.failures)
            findings = {path: self._finding(path) for path in self._wrong}
            unsettled = [
                path
                for path, finding in findings.items()
                if finding.reason is not Reason.FOUND and self.spent[path] < self._spec.completions
            ]
            if not (wanted := self._next(unsettled)):
                return findings
            for prefix, results in (await complete(wanted)).items():
                self.successes[prefix] += results.count(True)
                self.failures[prefix] += results.count(False)
                self.unusable[prefix] += results.count(None)
                sharing = [path for path in unsettled if prefix in path]
                for path in sharing:
                    self.spent[path] += len(results) / len(sharing)

    def _next(self, unsettled: Sequence[Path]) -> dict[int, int]:
        """How many completions to draw from which prefixes, at once."""
        graded = self.successes + self.failures
        drawn = graded + self.unusable
        if not unsettled:
            return {}
        if self.successes.any():
            prefixes = self._most_telling(unsettled, (graded + 1) / (drawn + 1))
            room = min(self._spec.completions - self.spent[path] for path in unsettled)
        else:
            opening = drawn.sum() < _OPENING
            prefixes = self._most_telling(unsettled, np.ones(len(drawn)))[:1] if opening else []
            prefixes = prefixes or [0]
            room = self._spec.patience - max(self.failures[0], self.unusable[0])
        most = math.ceil(room)
        return {each: min(most, 1 + int(drawn[each]) // _GROWTH) for each in prefixes if most > 0}

    def _most_telling(self, unsettled: Sequence[Path], usable: Floats) -> list[int]:
        """The best prefix, then the best for the solutions that do not have it, and so on."""
        gains = {path: self._posterior.gains(path) * usable[list(path[:-1])] for path in unsettled}
        gains = {path: own for path, own in gains.items() if own.max() >= _LEAST_GAIN}
        chosen = []
        while gains:
            totals = Counter[int]()
            for path, own in gains.items():
                totals.update(dict(zip(path, own, strict=False)))
            chosen.append(best := max(totals, key=totals.__getitem__))
            gains = {path: own for path, own in gains.items() if best not in path}
        return chosen

    def _finding(self, path: Path) -> Finding:
        prefixes = list(path)
        graded = (self.successes + self.failures)[prefixes].sum()
        is_unusable = self.unusable[prefixes].sum() > graded
        if self.successes.any():
            found = self._likeliest(path)
        else:  # A completer that never succeeds says nothing of any step.
            found = self._by_the_tree.get(path, Finding(Reason.UNSOLVED))
            found = found if found.reason is Reason.FOUND else Finding(Reason.UNSOLVED)
        if found.reason is not Reason.FOUND and is_unusable:
            return Finding(Reason.UNUSABLE, found.suspect, found.confidence)
        return found

    def _likeliest(self, path: Path) -> Finding:
        chances = self._posterior.first_errors(path)
        step, chance = int(chances.argmax()), min(1.0, float(chances.max()))
        # Certainty is cheap where the completer is good, and dear where it is not.
        spec = self._spec
        slack = max(0, spec.confidence - spec.min_confidence)
        bar = spec.confidence - slack * min(1, self.spent[path] / spec.completions)
        reason = Reason.FOUND if chance >= bar else Reason.UNCERTAIN
        return Finding(reason, step, round(chance, 6))
