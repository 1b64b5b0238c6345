"""ProcessBench's measures of first errors: accuracy on faulty and on clean solutions, and F1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stepmine.reviewing.steps import NO_ERROR
from stepmine.training.metrics import wilson

_DRAWS = 20_000


@dataclass(frozen=True)
class Share:
    """With its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, part: int, whole: int) -> Self | None:
        if not whole:
            return None
        low, high = wilson(part / whole, whole)
        return cls(part / whole, max(low, 0), min(high, 1))


@dataclass(frozen=True)
class Accuracy:
    """How one method did. A share is None if no solution is of its kind."""

    method: str
    solutions: int
    unknown: int
    """Those on which it has no answer. Each counts as a miss."""
    on_faulty: Share | None
    """How often it names exactly the first wrong step."""
    on_clean: Share | None
    """How often it finds no error."""
    f1: Share | None
    """The harmonic mean of the two."""
    generated_tokens: int | None
    """None if the method does not tell what it spends."""
    prompt_tokens: int | None


def accuracy(
    method: str,
    given: Sequence[int],
    found: Sequence[int | None],
    generated_tokens: int | None = 0,
    prompt_tokens: int | None = 0,
) -> Accuracy:
    hits: dict[bool, list[bool]] = {True: [], False: []}
    for truth, answer in zip(given, found, strict=True):
        hits[truth != NO_ERROR].append(answer == truth)
    faulty, clean = ((sum(hits[side]), len(hits[side])) for side in (True, False))
    shares = Share.of(*faulty), Share.of(*clean), _f1(faulty, clean)
    return Accuracy(method, len(given), found.count(None), *shares, generated_tokens, prompt_tokens)


def _f1(faulty: tuple[int, int], clean: tuple[int, int]) -> Share | None:
    """The interval is from each accuracy's Jeffreys posterior, which holds at 0 and 100% too."""
    if not (faulty[1] and clean[1]):
        return None
    random = np.random.default_rng(0)
    a, b = (random.beta(hits + 0.5, n - hits + 0.5, _DRAWS) for hits, n in (faulty, clean))
    low, high = np.quantile(2 * a * b / (a + b), [0.025, 0.975])
    x, y = faulty[0] / faulty[1], clean[0] / clean[1]
    f1 = 2 * x * y / (x + y) if x + y else 0.0
    return Share(f1, min(float(low), f1), max(float(high), f1))
