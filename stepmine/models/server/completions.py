"""The completions API, in whatever dialect one server speaks."""

import asyncio
import logging
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stepmine.concurrency import together
from stepmine.models.common import draws, filled
from stepmine.models.server.choices import read_choices, stop_tokens
from stepmine.models.server.client import Client
from stepmine.models.server.endpoint import Endpoint, Fault, NotFound, Refused
from stepmine.schemas.errors import PromptTooLong, RequestRejected
from stepmine.schemas.records import Completion, Finish, SampleRequest

log = logging.getLogger(__name__)

# Left unsaid, these would come from the model's generation config or the server's defaults.
_NEUTRAL = {
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "repetition_penalty": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "skip_special_tokens": False,
    "spaces_between_special_tokens": False,
}


class ServerPolicy:
    def __init__(self, client: Client["Completer"]) -> None:
        self._client = client
        self.exclude = client.exclude

    async def sample(self, request: SampleRequest) -> list[Completion]:
        sent = replace(request, n=draws(request))
        drawn = await self._client.call(lambda api: api.complete(sent), sent.affinity, sent.n)
        return filled(drawn, request.n)


class Completer:
    """Samples from one endpoint, and learns from its refusals what it cannot take."""

    path = "completions"
    _trial = SampleRequest("1 + 1 =", seed=2**60, max_tokens=1)

    def __init__(self, endpoint: Endpoint, model: str, extra_body: Mapping[str, Any] = {}) -> None:
        self._extra_body = extra_body
        self._endpoint = endpoint
        self._model = model
        self._optional = frozenset({"seed", *_NEUTRAL})
        """The parameters that a server may refuse, and this one has not."""
        self._takes_n = True
        self._names_stops = True
        self._hides_markers = False
        """Whether it drops special tokens unless they are listed, as llama.cpp does."""
        self._shares_seeds: bool | None = None
        self._tokens: dict[int, str] = {}
        """The text of each token that has ended a sample."""
        self._accepted: frozenset[str] | None = None
        self._probing = asyncio.Lock()

    async def probe(self) -> None:
        await self.complete(self._trial)

    async def complete(self, request: SampleRequest) -> list[Completion]:
        """Return `request.n` completions. Raises a Fault or RequestRejected."""
        completions = await self._sample(request if self._takes_n else replace(request, n=1))
        if len(completions) == request.n:
            return completions
        self._takes_n = False
        singles = await together(
            self._sample(replace(request, n=1, seed=request.seed + index))
            for index in range(len(completions), request.n)
        )
        return completions + [replace(c, prompt_tokens=0, cached_tokens=0) for (c,) in singles]

    async def _sample(self, request: SampleRequest) -> list[Completion]:
        """Return from 1 to `n` completions."""
        is_exact, was_listed = self._names_stops or not request.fallback_stop, self._hides_markers
        answer = await self._negotiate(
            request if is_exact else replace(request, stop=request.fallback_stop)
        )
        if request.markers and not was_listed and isinstance(answer, dict) and "timings" in answer:
            self._hides_markers = True  # Only llama.cpp sends that field.
            return await self._sample(request)
        try:
            answer = self._as_completions(answer, request)
            for token in stop_tokens(answer) - self._tokens.keys():
                self._tokens[token] = await self._detokenize(token)
            completions = read_choices(answer, request, self._tokens, self._endpoint.name)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Fault("the answer holds no finished completion") from None
        is_unnamed = any(each.finish is Finish.STOP and not each.stop for each in completions)
        if is_unnamed and is_exact and request.fallback_stop:
            self._names_stops = False
            return await self._sample(request)
        is_sglang = len(completions) > 1 and "matched_stop" in answer["choices"][0]
        return completions[:1] if is_sglang and await self._is_deterministic() else completions

    async def _is_deterministic(self) -> bool:
        """Such an SGLang gives all `n` samples of a request the same seed."""
        if self._shares_seeds is None:
            settings: Any = {}
            for path in ("/server_info", "/get_server_info"):
                with suppress(NotFound, Refused):
                    settings = settings or await self._endpoint.call(path)
            self._shares_seeds = bool(settings.get("enable_deterministic_inference"))
        return self._shares_seeds

    async def _detokenize(self, token: int) -> str:
        """A tuned model's marker may be a stop token. Empty if the server cannot tell."""
        with suppress(NotFound, Refused, KeyError, TypeError):
            body = {"model": self._model, "tokens": [token], "skip_special_tokens": False}
            answer = await self._endpoint.call("/detokenize", body)
            return str(answer.get("prompt") or answer["text"]).strip()  # vLLM's, SGLang's.
        return ""

    async def _negotiate(self, request: SampleRequest) -> Any:
        """The server's answer, after asking for less at each refusal."""
        optional, fits = self._optional, False
        while True:
            try:
                answer = await self._send(request, optional)
                break
            except Refused as refusal:
                reason, too_long = str(refusal), refusal.is_too_long
            message = f"{self._endpoint.name} refused a request: {reason}."
            if too_long:
                # Some servers want room for all of max_tokens, though a step needs far less.
                if request.max_tokens > 1 and not fits:
                    again = await self._refusal(replace(request, n=1, max_tokens=1), optional)
                    fits = not (again and again.is_too_long)
                if request.max_tokens <= 1 or not fits:
                    raise PromptTooLong(message)
                request = replace(request, max_tokens=request.max_tokens // 2)
            elif len(named := optional.intersection(re.findall(r"\w+", reason))) == 1:
                optional -= named
            elif request.n > 1 and not named and re.search(r"\bn\b|choice", reason):
                request = replace(request, n=1)
            elif refused := optional - await self._accepted_parameters():
                optional -= refused
            elif request.n > 1:
                request = replace(request, n=1)
            else:
                raise RequestRejected(message)
        if dropped := self._optional - optional:
            log.warning(
                "%s does not take %s, so its own defaults apply.",
                self._endpoint.name,
                ", ".join(sorted(dropped)),
            )
            self._optional -= dropped
        return answer

    async def _accepted_parameters(self) -> frozenset[str]:
        """Try each parameter alone, once: a refusal may name none of them, or quote them all."""
        async with self._probing:
            if self._accepted is None:
                self._accepted = frozenset(
                    [
                        name
                        for name in self._optional
                        if not await self._refusal(self._trial, {name})
                    ]
                )
        return self._accepted

    async def _refusal(self, request: SampleRequest, optional: Set[str]) -> Refused | None:
        """Why the server refuses a trial request, if it does."""
        try:
            await self._send(request, optional)
        except Refused as refusal:
            return refusal
        return None

    async def _send(self, request: SampleRequest, optional: Set[str]) -> Any:
        values = {"seed": request.seed} | _NEUTRAL
        body = {
            "model": self._model,
            **self._input(request),
            "n": request.n,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            **({"stop": request.stop} if request.stop else {}),
            **({"preserved_tokens": request.markers} if self._hides_markers else {}),
            **{name: value for name, value in values.items() if name in optional},
        }
        return await self._endpoint.call(self.path, body | dict(self._extra_body))

    def _input(self, request: SampleRequest) -> dict[str, Any]:
        return {"prompt": request.prompt}

    def _as_completions(self, answer: Any, request: SampleRequest) -> Any:
        """The answer in the shape that `read_choices` takes."""
        return answer
