"""Intervals for two runs' figures on the same problems.

Most of a figure's spread comes from which problems were drawn, and both runs share those. So their
difference is known far better than the two intervals suggest.
"""

from dataclasses import dataclass

import numpy as np

from stepmine.runs.projection import Interval
from stepmine.training.metrics import wilson

_RESAMPLES = 4000
_MOST_GROUPS = 1000
"""More problems than this are resampled in groups, which is as good and costs less."""
_Z = 1.959963984540054


@dataclass(frozen=True)
class Paired:
    """One figure of two runs, with 95% intervals."""

    name: str
    first: Interval
    second: Interval
    change: Interval
    """The second less the first; or with `is_ratio`, the second over the first."""
    is_ratio: bool

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out "no change"."""
        return not self.change.low <= self.is_ratio <= self.change.high


def paired_share(name: str, first: np.ndarray, second: np.ndarray) -> Paired:
    """Of values from 0 to 1, one for each problem.

    The difference has Agresti and Min's interval: half a problem is added to each of the four
    ways in which two runs can fare, so that a few problems with no change do not look like proof.
    """
    gains, n = second - first, len(first) + 2
    centre = gains.sum() / n
    margin = _Z * np.sqrt((((gains**2).sum() + 1) / n - centre**2) / n)
    gain = float(gains.mean())
    low, high = max(-1, min(gain, centre - margin)), min(1, max(gain, centre + margin))
    shares = float(first.mean()), float(second.mean())
    one, other = (Interval(share, *wilson(share, len(gains))) for share in shares)
    return Paired(name, one, other, Interval(gain, float(low), float(high)), is_ratio=False)


def paired_rate(name: str, tops: np.ndarray, bottoms: np.ndarray) -> Paired | None:
    """Of `sum(tops) / sum(bottoms)`, by a paired bootstrap. Each has one row for each run.

    None unless each run has some of `bottoms`, and either has some of `tops`.
    """
    if not (bottoms.sum(axis=1).all() and tops.any()):
        return None
    groups = min(problems := tops.shape[1], _MOST_GROUPS)
    grouped = np.array(
        [np.bincount(np.arange(problems) % groups, row) for row in (*tops, *bottoms)]
    )
    draws = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)
    sums = grouped @ np.vstack([np.ones(groups), draws]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        first, second = sums[:2] / sums[2:]
        ratio = second / first
    return Paired(name, _interval(first), _interval(second), _interval(ratio), is_ratio=True)


def _interval(values: np.ndarray) -> Interval:
    """From the real value, followed by its resamples. One of 0 / 0 might be anything."""
    lows, highs = (np.nan_to_num(values[1:], nan=x, posinf=np.inf) for x in (0, np.inf))
    low, high = np.quantile(lows, 0.025, method="lower"), np.quantile(highs, 0.975, method="higher")
    return Interval(float(values[0]), float(low), float(high))
