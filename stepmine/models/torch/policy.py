"""The `torch` policy. torch itself is imported on its engine's thread."""

from dataclasses import replace

import numpy as np

from stepmine.models.common import draws, filled
from stepmine.models.torch.call import SampleCall, StatesCall
from stepmine.models.torch.engine_thread import EngineThread
from stepmine.schemas.records import Completion, SampleRequest


class TorchPolicy:
    def __init__(self, engine: EngineThread) -> None:
        self._engine = engine

    async def sample(self, request: SampleRequest) -> list[Completion]:
        call = SampleCall(replace(request, n=draws(request)))
        return filled(await self._engine.submit(call), request.n)

    async def hidden_states(self, prompt: str, draft: str) -> np.ndarray:
        return (await self._engine.submit(StatesCall(prompt, draft)))[0]
