"""Runs an engine on a thread of its own, and passes it calls from the event loop."""

import asyncio
import atexit
import queue
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from stepmine.models import hub
from stepmine.models.torch.call import Pending
from stepmine.schemas.errors import PolicyUnavailable, RequestRejected, StepmineError
from stepmine.schemas.model_specs import ModelSpec

T = TypeVar("T")

_EXIT_SECONDS = 10


@asynccontextmanager
async def open_engine_thread(
    spec: ModelSpec, layers: Sequence[int] = ()
) -> AsyncIterator["EngineThread"]:
    """Load a policy or a reward model. `layers` are those whose hidden states are kept."""
    hub.require_extra(spec)
    hub.shorten_spinning()
    engine = EngineThread(spec, layers)
    try:
        await engine.start()
        yield engine
    finally:
        await engine.close()


class EngineThread:
    def __init__(self, spec: ModelSpec, layers: Sequence[int]) -> None:
        self._spec = spec
        self._layers = layers
        self._inbox: queue.SimpleQueue[Pending[Any] | None] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._loaded: Future[None] = Future()
        self._ended: Future[str] = Future()  # Why the engine no longer runs.
        self._calls: set[Pending[Any]] = set()
        self._thread = threading.Thread(target=self._run, name="stepmine-torch", daemon=True)

    async def start(self) -> None:
        self._loaded.set_running_or_notify_cancel()  # Loading cannot be cancelled.
        # The process aborts if it exits while a thread is inside torch.
        atexit.register(self._halt, _EXIT_SECONDS)
        self._thread.start()
        await asyncio.wrap_future(self._loaded)

    async def close(self) -> None:
        """Stop the engine after its current layer. A load in progress is abandoned."""
        self._halt(0)
        if self._loaded.done():
            await asyncio.to_thread(self._thread.join, _EXIT_SECONDS)

    async def submit(self, call: Pending[T]) -> list[T]:
        self._calls.add(call)  # Before the check: `_run` sets `_ended`, then reads the calls.
        try:
            if self._ended.done():
                raise PolicyUnavailable(self._ended.result())
            self._inbox.put(call)
            return await asyncio.wrap_future(call.future)
        finally:
            self._calls.discard(call)

    def _halt(self, wait_seconds: float) -> None:
        self._stop.set()
        self._inbox.put(None)
        self._thread.join(wait_seconds)

    def _run(self) -> None:
        reason = f"The {self._spec.section} back end was closed."
        try:
            self._serve()
        except Exception as error:
            if not self._stop.is_set():
                reason = (
                    f"The torch engine failed with {type(error).__name__}: {hub.summary(error)} "
                    f"If memory is short, lower {self._spec.section}.batch_size or its cache_mb."
                )
            if not self._loaded.done():
                known = isinstance(error, StepmineError)
                self._loaded.set_exception(error if known else PolicyUnavailable(reason))
        finally:
            self._ended.set_result(reason)
            for call in self._calls.copy():
                call.fail(PolicyUnavailable(reason))
            atexit.unregister(self._halt)

    def _serve(self) -> None:
        # Imported here, as it takes seconds that the event loop cannot spare.
        import torch

        from stepmine.models.torch.loading import load_engine

        if self._stop.is_set():
            return
        with torch.inference_mode():
            engine = load_engine(self._spec, self._stop, self._layers)
            self._loaded.set_result(None)
            while not self._stop.is_set():
                if engine.busy and self._inbox.empty():
                    engine.step()
                elif (call := self._inbox.get()) and not call.future.done():
                    try:
                        engine.add(call)
                    except RequestRejected as error:
                        call.fail(error)
