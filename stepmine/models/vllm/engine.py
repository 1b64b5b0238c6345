"""Starting and stopping the engine, and what its failures mean."""

import asyncio
import itertools
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from stepmine.models import hub
from stepmine.schemas.errors import PolicyUnavailable, PromptTooLong, RequestRejected, UsageError
from stepmine.schemas.model_specs import ModelSpec

_ENVIRONMENT = {
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # A fork of a process with threads can deadlock.
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",  # Standard output is for results.
    "VLLM_LOGGING_LEVEL": "WARNING",
}


@asynccontextmanager
async def open_engine(spec: ModelSpec) -> AsyncIterator["VllmEngine"]:
    hub.require_extra(spec)
    started: Future[VllmEngine] = Future()
    # A daemon, unlike an executor's thread, lets the process exit during a load of minutes.
    threading.Thread(target=_start, args=(spec, started), name="stepmine-vllm", daemon=True).start()
    engine = await asyncio.wrap_future(started)
    try:
        yield engine
    finally:
        await engine.close()


def _start(spec: ModelSpec, started: Future["VllmEngine"]) -> None:
    try:
        engine = _engine(spec)
    except Exception as error:
        with suppress(InvalidStateError):
            started.set_exception(error)
        return
    try:
        started.set_result(VllmEngine(engine, spec))
    except InvalidStateError:  # The caller has left.
        engine.shutdown()


def _engine(spec: ModelSpec) -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from vllm import AsyncEngineArgs
    from vllm.usage.usage_lib import UsageContext
    from vllm.v1.engine.async_llm import AsyncLLM

    defaults = {
        "revision": spec.revision,
        "dtype": spec.dtype,
        "enable_prefix_caching": True,
        "disable_log_stats": True,
    }
    try:
        arguments = AsyncEngineArgs(model=spec.model, **defaults | spec.engine_args)
        # Only as a server does it size its batches to the GPU.
        return AsyncLLM.from_engine_args(arguments, usage_context=UsageContext.OPENAI_API_SERVER)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"vLLM does not accept its arguments: {hub.summary(error)} "
            f"Check {spec.section}.model and {spec.section}.engine_args."
        ) from error
    except Exception as error:
        raise PolicyUnavailable(
            f"vLLM could not start {spec.model}: {hub.summary(error)} Its log above has the cause."
        ) from error


class VllmEngine:
    def __init__(self, engine: Any, spec: ModelSpec) -> None:
        self._engine = engine
        self._spec = spec
        self._ids = itertools.count()
        self._deadlines: set[asyncio.Timeout] = set()
        self._closed = False

    async def run(self, method: Literal["generate", "encode"], text: str, parameters: Any) -> Any:
        """The engine's last output for a text."""
        from vllm.exceptions import VLLMClientError

        if self._closed:
            raise PolicyUnavailable(self._explain(None))
        deadline = asyncio.timeout(self._spec.timeout_seconds)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                (prompt,) = await self._engine.renderer.render_cmpl_async([{"prompt": text}])
                results = getattr(self._engine, method)(prompt, parameters, str(next(self._ids)))
                return [result async for result in results][-1]
        except (VLLMClientError, ValueError) as error:
            too_long = "maximum context length" in str(error) or "model length" in str(error)
            rejection = PromptTooLong if too_long else RequestRejected
            raise rejection(f"vLLM refused a request: {hub.summary(error)}") from None
        except Exception as error:
            raise PolicyUnavailable(self._explain(error)) from error
        finally:
            self._deadlines.discard(deadline)

    def token_text(self, token: int) -> str:
        return str(self._engine.get_tokenizer().decode([token])).strip()

    async def close(self) -> None:
        self._closed = True
        for deadline in self._deadlines:  # A stopped engine would leave these calls waiting.
            if not deadline.expired():
                deadline.reschedule(0)
        if reader := getattr(self._engine, "output_handler", None):
            reader.cancel()  # Or it would log the engine's orderly end as a crash.
        await asyncio.to_thread(self._engine.shutdown)

    def _explain(self, error: Exception | None) -> str:
        if self._closed or error is None:
            return f"The {self._spec.section} back end was closed."
        if isinstance(error, TimeoutError):
            return (
                f"vLLM did not finish a request in {self._spec.timeout_seconds:g} s. "
                f"Lower run.concurrency, or raise {self._spec.section}.timeout_seconds."
            )
        return f"vLLM's engine failed: {hub.summary(error)} Its log above has the cause."
