"""Many trees in flight on one event loop, with nothing waiting on a barrier."""

import asyncio
import logging
import traceback
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from stepmine.labeling.rows import failed_rows
from stepmine.pipelines.breaker import Breaker
from stepmine.pipelines.commit_buffer import CommitBuffer
from stepmine.pipelines.metrics import in_flight
from stepmine.pipelines.probation import SMALLEST_WAVE, Case, Probation, Ruling
from stepmine.pipelines.run_kind import SAMPLED
from stepmine.pipelines.tools import Tools
from stepmine.pipelines.usability import efforts, explain
from stepmine.pipelines.work_order import WorkOrder
from stepmine.schemas.errors import PolicyUnavailable, StepmineError
from stepmine.schemas.records import Problem, Rows

log = logging.getLogger(__name__)


class Scheduler:
    """Runs problems as tasks of `group`. What should end the job is raised there."""

    def __init__(
        self,
        order: WorkOrder,
        tools: Tools,
        buffer: CommitBuffer,
        counts: defaultdict[str, float],
        group: asyncio.TaskGroup,
    ) -> None:
        self._kind = order.kind
        self._tools = tools
        self._buffer = buffer
        self._counts = counts
        self._group = group
        concurrency = order.spec.concurrency
        self._wave = max(concurrency, SMALLEST_WAVE)
        self._room = asyncio.Semaphore(self._wave)
        """For problems that are searched, wait for their turn, or are on probation."""
        self._searching = asyncio.Semaphore(concurrency)
        self._admitted = self._draining = 0
        self._tickets = count()
        self._probation = Probation(self._wave, has_results=order.has_results)
        self._breaker = Breaker(concurrency)
        self._logged_bugs: set[type] = set()

    async def admit(self, problems: Sequence[Problem], tasks: set[asyncio.Task[None]]) -> None:
        """Start each problem as soon as there is room. Its task is in `tasks` until it ends."""
        for problem in problems:
            await self._room.acquire()
            self._admitted += 1
            task = self._group.create_task(self._run(problem))
            tasks.add(task)
            task.add_done_callback(tasks.discard)

    async def drain(self, tasks: set[asyncio.Task[None]]) -> None:
        """Wait for the tasks. Meanwhile, no problem is held for evidence that may never come."""
        self._draining += 1
        self._review_if_stalled()
        if tasks:
            await asyncio.wait(tasks)
        self._draining -= 1

    async def _run(self, problem: Problem) -> None:
        is_unusable = False
        try:
            rows = await self._search(problem)
            is_unusable = rows["outcomes"][0]["status"] == "failed"
            self._buffer.add(rows)
        except (PolicyUnavailable, _Broken):
            raise  # No other problem would fare better.
        except Exception as failure:
            rows = failed_rows(self._kind.run, problem, self._describe(failure))
            self._buffer.add(rows)
        (outcome,) = rows["outcomes"]
        if error := outcome.get("error"):
            log.warning("Problem %s failed: %s", problem.problem_id, error.partition("\n")[0])
        self._counts[outcome["status"]] += 1
        self._counts["hopeless"] += is_unusable and problem.failed_before
        self._counts["solved"] += bool(outcome.get("correct_leaves"))
        # Problems that always fail come last on each resume, and say nothing new of the job.
        is_news = bool(error) and not problem.failed_before
        if self._breaker.record(failed=is_news, in_flight=int(self._counts["in_flight"])):
            raise StepmineError(f"Most problems are failing. The last error: {error}")
        if self._buffer.is_full:
            await self._buffer.flush()
        self._admitted -= 1
        self._room.release()
        self._review_if_stalled()

    async def _search(self, problem: Problem) -> Rows:
        """The problem's rows, or a failed outcome if nothing usable was written for it."""
        ruling = Ruling.REPEAT
        while ruling is Ruling.REPEAT:
            async with self._searching:
                ticket = next(self._tickets)
                with in_flight(self._tools, self._counts) as tools:
                    rows = await self._kind.process(problem, tools)
            steps = rows.pop(SAMPLED, []) or rows.get("nodes", [])
            case = Case(problem, rows, efforts(steps), ticket)
            self._probation.submit(case)
            self._review_if_stalled()
            ruling = await case.ruling
        # In a test, a sound model that writes nothing usable has missed the problem.
        can_write = ruling is Ruling.SOUND or any(e.has_usable for e in case.efforts.values())
        is_miss = can_write and not self._kind.makes_data
        return rows if is_miss or case.was_tried else self._unusable(case)

    def _review_if_stalled(self) -> None:
        """Once every admitted problem is held, no more evidence comes by itself."""
        held = self._probation.held
        if (
            not held
            or len(held) < self._admitted
            or not (self._draining or len(held) == self._wave)
        ):
            return
        if (endpoint := self._probation.broken_endpoint()) is None:
            self._probation.release(everything=bool(self._draining))
            return
        reason = self._probation.explain(endpoint)
        if not self._tools.exclude(endpoint):
            for case in held:
                self._buffer.add(self._unusable(case))
            raise _Broken(reason)
        log.warning("%s\nIt is taken out, and those problems go to the other endpoints.", reason)
        self._probation.repeat(endpoint)

    def _unusable(self, case: Case) -> Rows:
        failures = [failure for effort in case.efforts.values() for failure in effort.failures]
        error = f"Nothing usable was written. {explain(failures)}"
        return failed_rows(self._kind.run, case.problem, _encodable(error), case.rows)

    def _describe(self, error: Exception) -> str:
        """An expected error by its message. A bug keeps its traceback, and is logged once."""
        if isinstance(error, StepmineError):
            return _encodable(str(error))
        if type(error) not in self._logged_bugs:
            self._logged_bugs.add(type(error))
            log.error("A search failed unexpectedly.", exc_info=error)
        trace = "".join(traceback.format_exception(error))
        return _encodable(f"{type(error).__name__}: {error}\n{trace}")


class _Broken(StepmineError):
    """The last endpoint of a model writes nothing usable."""


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # Parquet takes no lone surrogate.
