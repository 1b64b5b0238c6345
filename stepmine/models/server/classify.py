"""The reward model behind vLLM's `/classify`, or a per-step one behind `/pooling`."""

from collections.abc import Sequence
from typing import Any, ClassVar

from stepmine.models.server.endpoint import Endpoint, Fault, Refused
from stepmine.schemas.errors import PromptTooLong, RequestRejected


class _Pooling:
    path: ClassVar[str]

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint = endpoint
        self._model = model

    async def _post(self, **body: object) -> Any:
        body |= {"model": self._model, "use_activation": False}
        try:
            return await self._endpoint.call(self.path, body)
        except Refused as refusal:
            rejection = PromptTooLong if refusal.is_too_long else RequestRejected
            raise rejection(f"{self._endpoint.name} refused a request: {refusal}.") from None


class Classifier(_Pooling):
    path = "/classify"

    async def probe(self) -> None:
        await self.logits(["1 + 1 ="])

    async def logits(self, texts: Sequence[str]) -> list[float]:
        answer = await self._post(input=texts)
        try:
            outputs = {item["index"]: item["probs"] for item in answer["data"]}
            return [float(logit) for (logit,) in (outputs[i] for i in range(len(texts)))]
        except (KeyError, TypeError, ValueError):
            raise Fault("the answer does not hold one number for each text") from None


class StepPooler(_Pooling):
    path = "/pooling"

    async def probe(self) -> None:
        await self.logits("1 + 1 =")

    async def logits(self, text: str) -> list[list[float]]:
        answer = await self._post(input=text, task="token_classify")
        try:
            return [list(map(float, row)) for row in answer["data"][0]["data"]]
        except (LookupError, TypeError, ValueError):
            raise Fault("the answer does not hold logits for each step") from None
