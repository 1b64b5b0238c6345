"""The one worker of a process: a thread with an event loop, the tools, and the trees in flight.

Beam calls it from any number of threads. Its tools outlive bundles, so a model loads once.
"""

import asyncio
import secrets
import socket
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any

from stepmine.pipelines.commit_buffer import CommitBuffer
from stepmine.pipelines.heartbeat import HeartbeatSender
from stepmine.pipelines.scheduler import Scheduler
from stepmine.pipelines.tools import open_tools
from stepmine.pipelines.work_order import WorkOrder
from stepmine.schemas.errors import StepmineError, StorageError


class _Bundle(threading.local):
    """The calling thread's shards and trees. On Dask, threads may share one DoFn object."""

    def __init__(self) -> None:
        self.shards: list[int] = []
        self.trees: set[asyncio.Task[None]] = set()


class _Stopped(Exception):
    """The launch was told to end."""


class Worker:
    def __init__(self, order: WorkOrder) -> None:
        self._order = order
        self._launch = order.open_launch()
        self._heartbeat = HeartbeatSender(self._launch, secrets.token_hex(6))
        self._buffer = CommitBuffer(self._launch.workspace, order.round, order.spec, order.regrade)
        self._counts: defaultdict[str, float] = defaultdict(float)
        self._bundle = _Bundle()
        self._closing = threading.Event()
        self._ready: Future[tuple[asyncio.AbstractEventLoop, asyncio.TaskGroup, Scheduler]] = (
            Future()
        )
        self.ended: Future[None] = Future()
        """Holds an error only if the workspace could not be told of it."""
        threading.Thread(target=self._run, name="stepmine-worker", daemon=True).start()

    def admit(self, shard: int) -> None:
        """Return once the shard's last problem has started, so that the next can follow at once."""
        trees = self._bundle.trees
        self._bundle.shards.append(shard)

        async def admit(scheduler: Scheduler) -> None:
            await scheduler.admit(await asyncio.to_thread(self._launch.read_shard, shard), trees)

        self._call(admit)

    def drain(self) -> None:
        """Return once all that this thread admitted is committed, or the launch has stopped."""
        trees, shards, self._bundle.shards = self._bundle.trees, self._bundle.shards, []

        async def drain(scheduler: Scheduler) -> None:
            await scheduler.drain(trees)
            await self._buffer.flush()
            await self._beat()
            for shard in shards:
                await asyncio.to_thread(self._launch.finish_shard, shard)

        self._call(drain)

    def close(self) -> None:
        """Drop the trees in flight, commit the finished ones, and release the tools."""
        self._closing.set()
        self.ended.result()

    def _call(self, work: Callable[[Scheduler], Awaitable[None]]) -> None:
        """Run a task beside the trees. If the worker ends instead, wait for its last commit."""
        finished: Future[None] = Future()

        async def task(scheduler: Scheduler) -> None:
            await work(scheduler)
            finished.set_result(None)

        def start(group: asyncio.TaskGroup, scheduler: Scheduler) -> None:
            with suppress(RuntimeError):  # The group is shutting down.
                group.create_task(coroutine := task(scheduler))
                return
            coroutine.close()

        self._wait(self._ready)
        if not self.ended.done():
            loop, group, scheduler = self._ready.result()
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(start, group, scheduler)
        self._wait(finished)

    def _wait(self, future: Future[Any]) -> None:
        wait([future, self.ended], return_when=FIRST_COMPLETED)
        if self.ended.done():
            self.ended.result()

    def _run(self) -> None:
        try:
            asyncio.run(self._main())
        except BaseException as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    async def _main(self) -> None:
        try:
            await self._beat()
            async with asyncio.TaskGroup() as group:
                group.create_task(self._watch())
                group.create_task(self._serve())
        except* _Stopped:
            pass
        except* Exception as errors:
            self._report(_first(errors))
        self._counts["in_flight"] = 0
        self._heartbeat.send(self._counts)

    async def _serve(self) -> None:
        async with open_tools(self._order.toolset, self._launch.workspace) as tools:
            try:
                async with asyncio.TaskGroup() as group:
                    scheduler = Scheduler(self._order, tools, self._buffer, self._counts, group)
                    self._ready.set_result((asyncio.get_running_loop(), group, scheduler))
                    await asyncio.Event().wait()
            finally:
                await self._buffer.flush()

    async def _watch(self) -> None:
        due = time.monotonic() + self._launch.beat_seconds
        while not self._closing.is_set():
            await asyncio.sleep(0.05)
            if self._buffer.is_overdue:
                await self._buffer.flush()
            if time.monotonic() >= due:
                await self._beat()
                if not self._counts["in_flight"] and await asyncio.to_thread(self._is_orphan):
                    break
                due = time.monotonic() + self._launch.beat_seconds
        raise _Stopped

    def _is_orphan(self) -> bool:
        """With its driver gone, an idle worker would hold its sandboxes and its GPU for ever."""
        with suppress(StorageError):
            if self._launch.is_dead():
                self._launch.stop("The driver was silent for ten minutes, and taken for dead.")
                return True
        return False

    async def _beat(self) -> None:
        self._counts["loop_seconds"] = time.thread_time()
        if await asyncio.to_thread(self._heartbeat.send, dict(self._counts)) is not None:
            raise _Stopped

    def _report(self, error: BaseException) -> None:
        """Stop the whole launch. Raising into Beam would only make it try the shard again."""
        if not isinstance(error, StepmineError):
            trace = "".join(traceback.format_exception(error)).rstrip()
            error = StepmineError(f"The worker on {socket.gethostname()} failed.\n{trace}")
        try:
            self._launch.stop(str(error))
        except StorageError:
            raise error from None


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


_workers: dict[str, Worker] = {}
_lock = threading.Lock()


def worker_for(order: WorkOrder) -> Worker:
    """This process's worker for a launch. It ends by itself when the launch does."""
    with _lock:
        if order.launch_name not in _workers:
            for name in [name for name, worker in _workers.items() if worker.ended.done()]:
                del _workers[name]
            _workers[order.launch_name] = Worker(order)
        return _workers[order.launch_name]


def close_worker(order: WorkOrder) -> None:
    """End the launch's worker in this process now, if there is one."""
    if worker := _workers.get(order.launch_name):
        worker.close()
