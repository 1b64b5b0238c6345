"""From a simple random sample to the whole, with 95% intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from stepmine.training.metrics import wilson


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    def scaled(self, factor: float, offset: float = 0) -> "Interval":
        return Interval(*(factor * x + offset for x in (self.value, self.low, self.high)))


def project_sum(sample: Sequence[float], population: int) -> Interval:
    """The total over the population, by Student's t with the finite population correction."""
    from scipy.special import stdtrit

    n, value = len(sample), fmean(sample) * population
    if n >= population:
        return Interval(value, value, value)
    error = population * stdev(sample) * math.sqrt((1 - n / population) / n)
    margin = float(stdtrit(n - 1, 0.975)) * error
    return Interval(value, max(sum(sample), value - margin), value + margin)


def project_count(hits: int, n: int, population: int) -> Interval:
    """How many of the population have a property, by Wilson's interval for those not sampled."""
    return Interval(hits / n, *wilson(hits / n, n)).scaled(population - n, hits)
