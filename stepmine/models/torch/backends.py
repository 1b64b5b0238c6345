"""The `torch` policy and reward model. torch itself is imported on their engines' threads."""

import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np

from stepmine.models.calibration import Calibration
from stepmine.models.common import draws, filled
from stepmine.models.torch.call import SampleCall, ScoreCall, StatesCall
from stepmine.models.torch.engine_thread import BatchEngine, EngineThread, open_engine_thread
from stepmine.schemas.model_specs import PolicySpec, RewardSpec
from stepmine.schemas.records import Completion, SampleRequest, ScoreRequest


@asynccontextmanager
async def open_torch(spec: PolicySpec, layers: Sequence[int] = ()) -> AsyncIterator["TorchPolicy"]:
    def load(stop: threading.Event) -> BatchEngine:
        from stepmine.models.torch.loading import load_engine

        return load_engine(spec, stop, layers)

    async with open_engine_thread(spec, load) as engine:
        yield TorchPolicy(engine)


@asynccontextmanager
async def open_torch_reward(
    spec: RewardSpec, calibration: Calibration
) -> AsyncIterator["TorchReward"]:
    def load(stop: threading.Event) -> BatchEngine:
        from stepmine.models.torch.loading import load_scorer

        return load_scorer(spec, stop)

    async with open_engine_thread(spec, load) as engine:
        yield TorchReward(engine, calibration)


class TorchPolicy:
    def __init__(self, engine: EngineThread) -> None:
        self._engine = engine

    async def sample(self, request: SampleRequest) -> list[Completion]:
        call = SampleCall(replace(request, n=draws(request)))
        return filled(await self._engine.submit(call), request.n)

    async def hidden_states(self, prompt: str, draft: str) -> np.ndarray:
        return (await self._engine.submit(StatesCall(prompt, draft)))[0]


class TorchReward:
    def __init__(self, engine: EngineThread, calibration: Calibration) -> None:
        self._engine = engine
        self._calibration = calibration

    async def score(self, request: ScoreRequest) -> list[float]:
        if not (texts := self._calibration.closed(request)):
            return []
        return self._calibration.scores(await self._engine.submit(ScoreCall(texts)))
