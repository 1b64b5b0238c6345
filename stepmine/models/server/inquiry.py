"""Questions that the driver asks the servers before a run."""

import asyncio
import logging
import re
import time
from itertools import count
from typing import cast

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from stepmine.concurrency import together
from stepmine.models.common import MESSAGE, ModelInfo
from stepmine.models.server.chat import ChatCompleter, completer
from stepmine.models.server.classify import Classifier, StepPooler
from stepmine.models.server.completions import Completer
from stepmine.models.server.endpoint import (
    Down,
    Endpoint,
    Fault,
    NotFound,
    Refused,
    Throttled,
    TimedOut,
    Unauthorized,
    Unreachable,
    open_endpoints,
)
from stepmine.schemas.errors import PolicyUnavailable, RequestRejected, StepmineError, UsageError
from stepmine.schemas.model_specs import ModelSpec, PolicySpec, RewardSpec
from stepmine.schemas.records import opening_messages

log = logging.getLogger(__name__)

_SECONDS = 8
_PAUSE_SECONDS = 1
_LOADING = ("HTTP 502", "HTTP 503", "the connection broke")
_COMMIT = re.compile(r"/snapshots/([0-9a-f]{40})\b")
_retried = retry(
    retry=retry_if_exception(lambda e: isinstance(e, Fault) and not isinstance(e, Down | TimedOut)),
    stop=stop_after_attempt(4),
    wait=wait_fixed(0.2),
    reraise=True,
)


async def await_servers(spec: ModelSpec) -> None:
    """Wait until some endpoint is up, or `startup_seconds` have passed. Nothing else is judged."""
    deadline = time.monotonic() + spec.startup_seconds
    async with open_endpoints(spec, min(_SECONDS, spec.timeout_seconds)) as endpoints:
        for waits in count():
            if time.monotonic() >= deadline or not all(await together(map(_is_loading, endpoints))):
                return
            if not waits:
                log.warning(
                    "No %s server answers yet at %s. Loading a model takes minutes, so this waits "
                    "for up to %g s (%s.startup_seconds).",
                    spec.section,
                    endpoints[0].name + " or at the other URLs" * (len(endpoints) > 1),
                    *(spec.startup_seconds, spec.section),
                )
            await asyncio.sleep(_PAUSE_SECONDS)


async def _is_loading(endpoint: Endpoint) -> bool:
    """vLLM refuses connections meanwhile, or takes them and is silent. Others answer with 503."""
    try:
        await endpoint.call("models")
    except (NotFound, Unauthorized, Refused):
        return False
    except Fault as fault:
        return isinstance(fault, Unreachable | TimedOut) or str(fault).startswith(_LOADING)
    return False


async def check_servers(spec: ModelSpec) -> ModelInfo:
    """Check every endpoint. A wrong key or model on any is an error; so is all being down."""
    async with open_endpoints(spec, min(_SECONDS, spec.timeout_seconds)) as endpoints:
        results = await asyncio.gather(*(_check(endpoint, spec) for endpoint in endpoints))
    for result in results:
        if isinstance(result, UsageError):
            raise result
    working = [result for result in results if isinstance(result, ModelInfo)]
    down = [result for result in results if isinstance(result, PolicyUnavailable)]
    if not working:
        command = f"vllm serve {spec.model}" + " --runner pooling" * isinstance(spec, RewardSpec)
        raise PolicyUnavailable(
            "\n".join(map(str, down))
            + f"\nStart a server, as with `{command}`, or correct {spec.section}.url."
        )
    for error in down:
        log.warning("%s It will be used once it answers.", error)
    return working[0]


async def _check(endpoint: Endpoint, spec: ModelSpec) -> ModelInfo | StepmineError:
    server = f"The {spec.section} server at {endpoint.name}"
    try:
        return await _identify(endpoint, spec)
    except UsageError as error:
        return error
    except (Unauthorized, RequestRejected) as error:
        return UsageError(f"{server}: {str(error).rstrip('.')}.")
    except Throttled:
        return ModelInfo(spec.model, spec.revision)  # Busy, and so alive.
    except Fault as fault:
        return PolicyUnavailable(f"{server} is down: {fault}.")


@_retried
async def _identify(endpoint: Endpoint, spec: ModelSpec) -> ModelInfo:
    try:
        served = {str(card["id"]): card for card in (await endpoint.call("models"))["data"]}
    except (NotFound, Refused, KeyError, TypeError):
        served = {}
    key = spec.section
    if served and spec.model not in served:
        raise UsageError(
            f"{endpoint.name} does not serve {spec.model}. "
            f"It serves: {endpoint.clean(', '.join(served))}. Set {key}.model to one of those."
        )
    # A list of models does not show that one of them completes or scores.
    api: Completer | Classifier | StepPooler
    if isinstance(spec, RewardSpec):
        api = (StepPooler if spec.step_token else Classifier)(endpoint, spec.model)
    else:
        api = completer(cast(PolicySpec, spec), endpoint, spec.model)
    try:
        await api.probe()
    except NotFound as error:
        raise UsageError(
            f"{endpoint.name} has no {api.path} API for {spec.model}: {error}. "
            f"Check {key}.model, and {key}.url, which usually ends in /v1."
            + f" A per-step model needs {key}.step_token." * (type(api) is Classifier)
            + f" For a server with chat alone, set {key}.api to chat." * (type(api) is Completer)
        ) from None
    except TimedOut:
        if not served:  # Else it answers, and has a long queue.
            raise
    commit = _COMMIT.search(str(served.get(spec.model, {}).get("root")))
    return ModelInfo(spec.model, commit[1] if commit else spec.revision)


async def servers_continue_turns(spec: PolicySpec) -> bool:
    """Whether some chat endpoint answers, and each that does goes on with a begun message."""
    async with open_endpoints(spec, spec.timeout_seconds) as endpoints:
        apis = [cast(ChatCompleter, completer(spec, each, spec.model)) for each in endpoints]
        asked = (_retried(api.continues_turns)() for api in apis)
        answers = await asyncio.gather(*asked, return_exceptions=True)
    return True in answers and False not in answers


async def served_chat_frame(spec: PolicySpec) -> tuple[str, str] | None:
    """The text around one user message, from the first server with vLLM's tokenizer API."""
    async with open_endpoints(spec, min(_SECONDS, spec.timeout_seconds)) as endpoints:
        asked = (_frame(endpoint, spec) for endpoint in endpoints)
        frames = await asyncio.gather(*asked, return_exceptions=True)
    return next((frame for frame in frames if isinstance(frame, tuple)), None)


@_retried
async def _frame(endpoint: Endpoint, spec: PolicySpec) -> tuple[str, str]:
    """Raises if the server has no such API, or answers in another shape."""
    model = spec.model

    async def tokenize(**body: object) -> list[int]:
        return list((await endpoint.call("/tokenize", {"model": model, **body}))["tokens"])

    chat = await tokenize(
        messages=opening_messages(spec.system, MESSAGE),
        add_generation_prompt=True,
        chat_template_kwargs=spec.template_arguments,
    )
    plain = await tokenize(prompt=MESSAGE, add_special_tokens=False)
    marked = await tokenize(prompt=MESSAGE, add_special_tokens=True)
    added = marked[: marked.index(plain[0])]  # BOS, which every prompt will get anyway.
    if chat[: len(added)] == added:
        chat = chat[len(added) :]
    text = (await endpoint.call("/detokenize", {"model": model, "tokens": chat}))["prompt"]
    before, after = text.split(MESSAGE)
    return before, after
