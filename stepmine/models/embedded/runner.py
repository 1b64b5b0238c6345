"""The policy that hands calls to an engine on a thread of its own."""

import asyncio
import atexit
import queue
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import replace

from stepmine.models import hub
from stepmine.models.common import draws, filled
from stepmine.models.embedded.call import Call
from stepmine.schemas.errors import PolicyUnavailable, RequestRejected, StepmineError
from stepmine.schemas.job import PolicySpec
from stepmine.schemas.records import Completion, SampleRequest

_EXIT_SECONDS = 10


@asynccontextmanager
async def open_torch(spec: PolicySpec) -> AsyncIterator["TorchPolicy"]:
    hub.require_extra("torch")
    hub.shorten_spinning()
    policy = TorchPolicy(spec)
    try:
        await policy.start()
        yield policy
    finally:
        await policy.close()


class TorchPolicy:
    def __init__(self, spec: PolicySpec) -> None:
        self._spec = spec
        self._inbox: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._loaded: Future[None] = Future()
        self._ended: Future[str] = Future()  # Why the engine no longer runs.
        self._calls: set[Call] = set()
        self._thread = threading.Thread(target=self._run, name="stepmine-torch", daemon=True)

    async def start(self) -> None:
        self._loaded.set_running_or_notify_cancel()  # Loading cannot be cancelled.
        # The process aborts if it exits while a thread is inside torch.
        atexit.register(self._halt, _EXIT_SECONDS)
        self._thread.start()
        await asyncio.wrap_future(self._loaded)

    async def close(self) -> None:
        """Stop the engine, which takes one layer's time. A load in progress is abandoned."""
        self._halt(0)
        if self._loaded.done():
            await asyncio.to_thread(self._thread.join, _EXIT_SECONDS)

    async def sample(self, request: SampleRequest) -> list[Completion]:
        call = Call(replace(request, n=draws(request)))
        self._calls.add(call)  # Before the check: `_end` sets `_ended`, then reads the calls.
        try:
            if self._ended.done():
                raise PolicyUnavailable(self._ended.result())
            self._inbox.put(call)
            return filled(await asyncio.wrap_future(call.future), request.n)
        finally:
            self._calls.discard(call)

    def _halt(self, wait_seconds: float) -> None:
        self._stop.set()
        self._inbox.put(None)
        self._thread.join(wait_seconds)

    def _run(self) -> None:
        reason = "The policy was closed."
        try:
            self._serve()
        except Exception as error:
            if not self._stop.is_set():
                reason = (
                    f"The torch engine failed with {type(error).__name__}: {hub.summary(error)} "
                    "If memory is short, lower policy.batch_size or policy.cache_mb."
                )
            if not self._loaded.done():
                known = isinstance(error, StepmineError)
                self._loaded.set_exception(error if known else PolicyUnavailable(reason))
        finally:
            self._end(reason)
            atexit.unregister(self._halt)

    def _serve(self) -> None:
        # Imported here, as it takes seconds that the event loop cannot spare.
        import torch

        from stepmine.models.embedded.loading import load_engine

        if self._stop.is_set():
            return
        with torch.inference_mode():
            engine = load_engine(self._spec, self._stop)
            self._loaded.set_result(None)
            while not self._stop.is_set():
                if engine.busy and self._inbox.empty():
                    engine.step()
                elif (call := self._inbox.get()) and not call.future.done():
                    try:
                        engine.add(call)
                    except RequestRejected as error:
                        call.fail(error)

    def _end(self, reason: str) -> None:
        self._ended.set_result(reason)
        for call in self._calls.copy():
            call.fail(PolicyUnavailable(reason))
