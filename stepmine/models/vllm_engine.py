"""The `vllm` back end: vLLM's async engine, owned by the worker's process."""

import asyncio
import itertools
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future, InvalidStateError
from contextlib import asynccontextmanager, suppress
from typing import Any

from stepmine.models import hub
from stepmine.models.common import draws, filled, first_stop
from stepmine.schemas.errors import PolicyUnavailable, PromptTooLong, RequestRejected, UsageError
from stepmine.schemas.job import PolicySpec
from stepmine.schemas.records import Completion, Finish, SampleRequest

_ENVIRONMENT = {
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # A fork of a process with threads can deadlock.
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",  # Standard output is for results.
    "VLLM_LOGGING_LEVEL": "WARNING",
}


@asynccontextmanager
async def open_vllm(spec: PolicySpec) -> AsyncIterator["VllmPolicy"]:
    hub.require_extra("vllm")
    started: Future[VllmPolicy] = Future()
    # A daemon, unlike an executor's thread, lets the process exit during a load of minutes.
    threading.Thread(target=_start, args=(spec, started), name="stepmine-vllm", daemon=True).start()
    policy = await asyncio.wrap_future(started)
    try:
        yield policy
    finally:
        await policy.close()


def _start(spec: PolicySpec, started: Future["VllmPolicy"]) -> None:
    try:
        engine = _engine(spec)
    except Exception as error:
        with suppress(InvalidStateError):
            started.set_exception(error)
        return
    try:
        started.set_result(VllmPolicy(engine, spec.timeout_seconds))
    except InvalidStateError:  # The caller has left.
        engine.shutdown()


def _engine(spec: PolicySpec) -> Any:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from vllm import AsyncEngineArgs
    from vllm.v1.engine.async_llm import AsyncLLM

    defaults = {
        "revision": spec.revision,
        "dtype": spec.dtype,
        "enable_prefix_caching": True,
        "disable_log_stats": True,
    }
    try:
        arguments = AsyncEngineArgs(model=spec.model, **defaults | spec.engine_args)
        return AsyncLLM.from_engine_args(arguments)
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"vLLM does not accept its arguments: {hub.summary(error)} "
            "Check policy.model and policy.engine_args."
        ) from error
    except Exception as error:
        raise PolicyUnavailable(
            f"vLLM could not start {spec.model}: {hub.summary(error)} Its log above has the cause."
        ) from error


class VllmPolicy:
    def __init__(self, engine: Any, timeout_seconds: float) -> None:
        self._engine = engine
        self._timeout_seconds = timeout_seconds
        self._ids = itertools.count()
        self._deadlines: set[asyncio.Timeout] = set()
        self._closed = False

    async def sample(self, request: SampleRequest) -> list[Completion]:
        from vllm.exceptions import VLLMClientError

        if self._closed:
            raise PolicyUnavailable("The policy was closed.")
        deadline = asyncio.timeout(self._timeout_seconds)
        self._deadlines.add(deadline)
        try:
            async with deadline:
                result = await self._generate(request)
        except (VLLMClientError, ValueError) as error:
            too_long = "maximum context length" in str(error) or "model length" in str(error)
            rejection = PromptTooLong if too_long else RequestRejected
            raise rejection(f"vLLM refused a request: {hub.summary(error)}") from None
        except Exception as error:
            raise PolicyUnavailable(self._explain(error)) from error
        finally:
            self._deadlines.discard(deadline)
        outputs = sorted(result.outputs, key=lambda output: output.index)
        return filled([_completion(output, result, request) for output in outputs], request.n)

    async def close(self) -> None:
        self._closed = True
        for deadline in self._deadlines:  # A stopped engine would leave these calls waiting.
            if not deadline.expired():
                deadline.reschedule(0)
        await asyncio.to_thread(self._engine.shutdown)

    async def _generate(self, request: SampleRequest) -> Any:
        from vllm import SamplingParams
        from vllm.sampling_params import RequestOutputKind

        parameters = SamplingParams(
            n=draws(request),
            seed=request.seed,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
            stop=list(request.stop),
            skip_special_tokens=False,
            spaces_between_special_tokens=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        (prompt,) = await self._engine.renderer.render_cmpl_async([{"prompt": request.prompt}])
        results = self._engine.generate(prompt, parameters, str(next(self._ids)))
        return [result async for result in results][-1]

    def _explain(self, error: Exception) -> str:
        if self._closed:
            return "The policy was closed."
        if isinstance(error, TimeoutError):
            return (
                f"vLLM did not finish a request in {self._timeout_seconds:g} s. "
                "Lower run.concurrency, or raise policy.timeout_seconds."
            )
        return f"vLLM's engine failed: {hub.summary(error)} Its log above has the cause."


def _completion(output: Any, result: Any, request: SampleRequest) -> Completion:
    text, stop = output.text, None
    if found := first_stop(text, request.stop):
        text, stop = text[: found[0]], found[1]
    elif output.stop_reason in request.stop:
        stop = output.stop_reason
    elif output.finish_reason not in ("stop", "length"):
        raise RequestRejected(f"vLLM ended a sample as {output.finish_reason}.")
    finish = Finish.LENGTH if output.finish_reason == "length" else Finish.END
    first = output.index == 0
    return Completion(
        text,
        Finish.STOP if stop else finish,
        stop,
        generated_tokens=len(output.token_ids),
        prompt_tokens=len(result.prompt_token_ids) if first else 0,
        cached_tokens=(result.num_cached_tokens or 0) if first else 0,
    )
