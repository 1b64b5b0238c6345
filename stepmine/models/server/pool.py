"""Which endpoint gets the next request: affinity, load and health."""

import asyncio
import logging
import math
import random
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from stepmine.models.server.endpoint import Down, Fault, Throttled, TimedOut, Unauthorized
from stepmine.schemas.errors import PolicyUnavailable

log = logging.getLogger(__name__)

_FAULTS_IN_A_ROW = 5
_REMEMBERED_AFFINITIES = 65_536
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


@dataclass(eq=False)
class Member:
    """An endpoint and its state. Times are of `time.monotonic`."""

    name: str
    load: int = 0
    """Samples in flight."""
    served_at: float = -math.inf
    faults: int = 0
    """Since the last success."""
    last_fault: Fault | None = None
    failing_since: float | None = None
    """When it was taken out or first throttled, if nothing has succeeded since."""
    trial_at: float | None = None
    """Set while it is out: when one request may try it again."""
    paused_until: float = 0

    @property
    def ready_at(self) -> float:
        return max(self.paused_until, self.trial_at or 0)

    def looks_dead(self, fault: Fault, sent_at: float) -> bool:
        if isinstance(fault, TimedOut):
            return self.served_at < sent_at
        # Errors come back sooner than text, so a run of them says little while much is in flight.
        return isinstance(fault, Down) or self.faults >= _FAULTS_IN_A_ROW + self.load

    def backoff(self, now: float) -> float:
        """A pause that grows with the trouble's age, however many requests have met it."""
        age = 0 if self.failing_since is None else now - self.failing_since
        return min(max(age / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class Pool:
    """A new affinity goes to the least loaded endpoint, and stays there while that one serves."""

    def __init__(self, members: Sequence[Member], outage_seconds: float, section: str) -> None:
        # Ties go to the first member, which must not be the same one in every worker.
        self._members = random.sample(members, len(members))
        self._outage_seconds = outage_seconds
        self._section = section
        self._homes: OrderedDict[str, Member] = OrderedDict()
        self._changed = asyncio.Event()
        self._closed = False
        self.successes = 0

    async def choose(self, affinity: str, *, retry: bool) -> Member:
        """Wait for an endpoint that may be asked. Raises PolicyUnavailable."""
        while True:
            if self._closed:
                raise PolicyUnavailable(f"The {self._section} back end was closed.")
            now = time.monotonic()
            ready = [member for member in self._members if member.ready_at <= now]
            serving = [member for member in ready if member.trial_at is None]
            due = [member for member in ready if member.trial_at is not None]
            home = self._homes.get(affinity)
            if serving:
                # A trial may hang: risk one request, with no cache to lose and no past failure.
                due = [] if home in serving or retry else [m for m in due if not m.load]
            if due:
                due[0].trial_at = now + max(due[0].backoff(now), 1)
                return self._settle(affinity, due[0], serving)
            if serving:
                return self._settle(affinity, home if home in serving else None, serving)
            soonest = min(member.ready_at for member in self._members)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(soonest - now, self._patience(now))):
                    await self._changed.wait()

    def _settle(self, affinity: str, home: Member | None, serving: list[Member]) -> Member:
        if home is None:
            home = min(serving, key=lambda member: member.load)
            self._members.remove(home)
            self._members.append(home)  # Equally loaded members take turns.
        if affinity:
            self._homes[affinity] = home
            self._homes.move_to_end(affinity)
            if len(self._homes) > _REMEMBERED_AFFINITIES:
                self._homes.popitem(last=False)
        return home

    def succeeded(self, member: Member) -> None:
        self.successes += 1
        member.served_at = time.monotonic()
        member.faults = 0
        member.failing_since = member.last_fault = None
        if member.trial_at is not None:
            member.trial_at = None
            log.warning("%s is back.", member.name)
            self._wake()

    def failed(self, member: Member, fault: Fault, sent_at: float) -> None:
        """Note a fault. Raises PolicyUnavailable if it is time to give up."""
        now = time.monotonic()
        member.last_fault = fault
        if isinstance(fault, Throttled):
            pause = member.backoff(now) if fault.seconds is None else fault.seconds
            member.paused_until = max(member.paused_until, now + max(pause, _SHORTEST_PAUSE))
        else:
            member.faults += 1
            if member.trial_at is None and not member.looks_dead(fault, sent_at):
                return
            if member.trial_at is None and not self._closed:
                log.warning("%s is out, and will be tried again: %s.", member.name, fault)
            member.trial_at = now + member.backoff(now)
        if member.failing_since is None:
            member.failing_since = now
        self._patience(now)

    def exclude(self, name: str) -> bool:
        """Take an endpoint out for good. False if it is not one of ours, or is the last."""
        others = [member for member in self._members if member.name != name]
        if not 0 < len(others) < len(self._members):
            return False
        self._members = others
        return True

    def close(self) -> None:
        self._closed = True
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _patience(self, now: float) -> float:
        """Seconds until an outage of all endpoints is final. Raises once it is."""
        if all(isinstance(member.last_fault, Unauthorized) for member in self._members):
            raise PolicyUnavailable(f"No {self._section} endpoint lets us in.\n{self._report()}")
        latest = max(
            now if member.failing_since is None else member.failing_since
            for member in self._members
        )
        left = latest + self._outage_seconds - now
        if left <= 0:
            raise PolicyUnavailable(
                f"No {self._section} endpoint has served a request for {self._outage_seconds:g} s "
                f"({self._section}.outage_seconds).\n{self._report()}\n"
                "Bring a server back, then run the same command again."
            )
        return left

    def _report(self) -> str:
        return "\n".join(sorted(f"  {m.name}: {m.last_fault}." for m in self._members))
