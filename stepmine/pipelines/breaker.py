"""Telling a few bad problems from a broken job."""

from collections import deque

_FEWEST_FAILURES = 16


class Breaker:
    """Trips when most recent problems failed.

    Failures tend to come back sooner than successes, so a tree in flight counts as a success.
    """

    def __init__(self, concurrency: int) -> None:
        self._recent: deque[bool] = deque(maxlen=4 * max(concurrency, _FEWEST_FAILURES))

    def record(self, *, failed: bool, in_flight: int) -> bool:
        """Note a finished problem, and say whether the job should stop."""
        self._recent.append(failed)
        if not failed:
            return False
        failures = sum(self._recent)
        return failures >= _FEWEST_FAILURES and 2 * failures > len(self._recent) + in_flight
