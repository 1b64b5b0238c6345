"""A sandbox as the search sees it: a queue of programs, served by a few threads."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from queue import SimpleQueue

from stepmine.sandbox.packages import Packages, find_packages
from stepmine.sandbox.server import Backend
from stepmine.sandbox.server_pool import ServerPool
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Execution

_MAX_DEFAULT_WORKERS = 8
_SLOW_PER_WORKER = 3


@asynccontextmanager
async def open_sandbox(spec: SandboxSpec) -> AsyncIterator[Sandbox]:
    """Start a sandbox, and remove all its processes, files and containers on leaving.

    Raises SandboxUnavailable where it cannot start or confine.
    """
    pool = _QueuedSandbox(spec)
    try:
        await asyncio.to_thread(pool.start)
        yield pool
    finally:
        pool.closed = True  # Set on the loop's thread, so that no `run` can queue after `close`.
        await asyncio.to_thread(pool.close)


def _backend(spec: SandboxSpec, packages: Packages) -> Backend:
    match spec.backend:
        case "process":
            from stepmine.sandbox.process import ProcessBackend

            return ProcessBackend(packages)
        case "bubblewrap":
            from stepmine.sandbox.bubblewrap import BubblewrapBackend

            return BubblewrapBackend(packages)
        case "docker":
            from stepmine.sandbox.containers import DockerBackend

            return DockerBackend(spec, packages)


def available_cores() -> int:
    """The cores that this process may use, which under Slurm are fewer than the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


class _QueuedSandbox:
    """When a step is slow, a new thread takes over the queue, so other programs need not wait."""

    def __init__(self, spec: SandboxSpec) -> None:
        self._spec = spec
        self._workers = spec.workers or min(available_cores(), _MAX_DEFAULT_WORKERS)
        self._queue: SimpleQueue[tuple[list[str], Future[Execution]] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._started = self.closed = False

    def start(self) -> None:
        with self._lock:  # If the caller is cancelled meanwhile, `close` waits for this.
            if self.closed:
                return
            packages = find_packages(self._spec)
            self._backend = _backend(self._spec, packages)
            self._servers = ServerPool(self._spec, self._backend, packages)
            self._started = True
            self._servers.check()
            for _ in range(self._workers):
                self._add_thread()

    async def run(self, steps: Sequence[str]) -> Execution:
        if isinstance(steps, str):
            raise TypeError("steps must be a sequence of sources, not one string")
        if self.closed:
            raise SandboxUnavailable("The sandbox is closed.")
        result: Future[Execution] = Future()
        self._queue.put((list(steps) or [""], result))
        return await asyncio.wrap_future(result)

    def close(self) -> None:
        with self._lock:
            if not self._started:
                return
        self._servers.close()
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()
        self._backend.close()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._serve, name="stepmine-sandbox", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _serve(self) -> None:
        replaced = False

        def on_slow() -> None:
            nonlocal replaced
            with self._lock:
                if replaced or self.closed:
                    return
                self._threads = [thread for thread in self._threads if thread.is_alive()]
                if len(self._threads) < self._workers * (1 + _SLOW_PER_WORKER):
                    self._add_thread()
                    replaced = True

        while not replaced and (item := self._queue.get()):
            steps, result = item
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(self._servers.run(steps, on_slow))
                except Exception as error:
                    result.set_exception(error)
