"""The reward model behind vLLM's `/classify`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from stepmine.models.calibration import Calibration
from stepmine.models.server.client import Client, open_client
from stepmine.models.server.endpoint import Endpoint, Fault, Refused
from stepmine.schemas.errors import PromptTooLong, RequestRejected
from stepmine.schemas.job import RewardSpec
from stepmine.schemas.records import ScoreRequest


@asynccontextmanager
async def open_server_reward(
    spec: RewardSpec, calibration: Calibration
) -> AsyncIterator["ServerReward"]:
    async with open_client(spec, Classifier) as client:
        yield ServerReward(client, calibration)


class ServerReward:
    def __init__(self, client: Client["Classifier"], calibration: Calibration) -> None:
        self._client = client
        self._calibration = calibration

    async def score(self, request: ScoreRequest) -> list[float]:
        if not (texts := self._calibration.closed(request)):
            return []
        logits = await self._client.call(
            lambda api: api.logits(texts), request.affinity, len(texts)
        )
        return self._calibration.scores(logits)


class Classifier:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint = endpoint
        self._model = model

    async def probe(self) -> None:
        await self.logits(["1 + 1 ="])

    async def logits(self, texts: Sequence[str]) -> list[float]:
        body = {"model": self._model, "input": texts, "use_activation": False}
        try:
            answer = await self._endpoint.call("/classify", body)
        except Refused as refusal:
            rejection = PromptTooLong if refusal.is_too_long else RequestRejected
            raise rejection(f"{self._endpoint.name} refused a request: {refusal}.") from None
        try:
            outputs = {item["index"]: item["probs"] for item in answer["data"]}
            return [float(logit) for (logit,) in (outputs[i] for i in range(len(texts)))]
        except (KeyError, TypeError, ValueError):
            raise Fault("the answer does not hold one number for each text") from None
