"""Telling a few hopeless problems from an endpoint that writes nothing usable.

A problem with no sound result is held until its endpoint does well on problems that began after it.
Going by when problems begin, and not by when they end, keeps quick failures from counting for more.
If a whole wave is held instead, the endpoint is broken.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from stepmine.pipelines.usability import SOUND_SHARE, Effort, explain
from stepmine.schemas.records import Problem, Rows

SMALLEST_WAVE = 24
"""It takes this many held problems to take out an endpoint that has done well before."""
_FEWEST = 8
"""And this many for one that never has."""


class Ruling(Enum):
    SOUND = auto()
    UNPROVEN = auto()  # There were too few problems to tell.
    REPEAT = auto()  # Its endpoint is out, and another should search the problem.


@dataclass(eq=False)
class Case:
    problem: Problem
    rows: Rows
    efforts: Mapping[str, Effort]
    ticket: int
    """Its place in the order in which searches began."""
    doubts: set[str] = field(default_factory=set)
    """The endpoints that it waits for."""
    ruling: asyncio.Future[Ruling] = field(default_factory=asyncio.Future)

    @property
    def was_tried(self) -> bool:
        """Whether a model reached an answer, or fell short by mistakes of its own."""
        tries = [effort.is_real_try for effort in self.efforts.values()]
        return bool(self.rows.get("trajectories")) or not tries or any(tries)


class Probation:
    def __init__(self, wave: int, *, has_results: bool) -> None:
        """`has_results` says that an earlier launch of the run reached answers."""
        self.held: list[Case] = []
        self._has_results = has_results
        self._proven: set[str] = set()
        self._recent: dict[str, deque[tuple[int, bool]]] = defaultdict(
            lambda: deque(maxlen=4 * wave)
        )

    def submit(self, case: Case) -> None:
        """Take a finished search as evidence, and rule on it now or later."""
        for endpoint, effort in case.efforts.items():
            self._recent[endpoint].append((case.ticket, effort.is_sound))
            if effort.is_sound:
                self._proven.add(endpoint)
            # A problem that failed before may well be hopeless, and says little of the endpoint.
            elif not (
                self._is_trusted(endpoint) and (effort.is_real_try or case.problem.failed_before)
            ):
                case.doubts.add(endpoint)
        self.held.append(case)
        is_good_news = any(effort.is_sound for effort in case.efforts.values())
        for each in list(self.held) if is_good_news else [case]:
            each.doubts -= {name for name in each.doubts if self._does_well(name, each.ticket)}
            if not each.doubts:
                self._rule(each, Ruling.SOUND)

    def broken_endpoint(self) -> str | None:
        """An endpoint for which too many problems are held. Ask only when no search is running."""
        endpoint, count = self._most_doubted()
        return (
            endpoint if count >= (SMALLEST_WAVE if endpoint in self._proven else _FEWEST) else None
        )

    def explain(self, endpoint: str) -> str:
        efforts = [case.efforts[endpoint] for case in self.held if endpoint in case.doubts]
        failures = [failure for effort in efforts for failure in effort.failures]
        found = f"{endpoint} wrote next to nothing usable for {len(efforts)} problems."
        return f"{found}\n{explain(failures)}"

    def repeat(self, endpoint: str) -> None:
        for case in [case for case in self.held if endpoint in case.doubts]:
            self._rule(case, Ruling.REPEAT)

    def release(self, *, everything: bool) -> None:
        """Rule on held problems to make room for new ones, last on the most suspect endpoint's."""
        suspect, _ = self._most_doubted()
        others = [] if everything else [case for case in self.held if suspect not in case.doubts]
        for case in others or list(self.held):
            is_trusted = all(map(self._is_trusted, case.doubts))
            self._rule(case, Ruling.SOUND if is_trusted else Ruling.UNPROVEN)

    def _most_doubted(self) -> tuple[str, int]:
        return Counter(name for case in self.held for name in case.doubts).most_common(1)[0]

    def _is_trusted(self, endpoint: str) -> bool:
        return self._has_results or endpoint in self._proven

    def _does_well(self, endpoint: str, since: int) -> bool:
        results = [is_sound for ticket, is_sound in self._recent[endpoint] if ticket >= since]
        return sum(results) > SOUND_SHARE * len(results)

    def _rule(self, case: Case, ruling: Ruling) -> None:
        self.held.remove(case)
        if not case.ruling.cancelled():
            case.ruling.set_result(ruling)
