"""Scoring with the engine."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from stepmine.models.calibration import Calibration
from stepmine.models.classifier import convert_value_head, has_value_head
from stepmine.models.per_step import PerStepReward
from stepmine.models.vllm.engine import VllmEngine, open_engine
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.protocols import RewardModel
from stepmine.schemas.records import ScoreRequest


@asynccontextmanager
async def open_vllm_reward(
    spec: RewardSpec, calibration: Calibration
) -> AsyncIterator[RewardModel]:
    changes: dict[str, object] = {"engine_args": {"runner": "pooling"} | spec.engine_args}
    with tempfile.TemporaryDirectory(prefix="stepmine-reward-") as scratch:
        if not calibration.step_token and await asyncio.to_thread(has_value_head, spec):
            bias = await asyncio.to_thread(convert_value_head, spec, Path(scratch))
            calibration = replace(calibration, bias=calibration.bias + bias)
            changes |= {"model": scratch, "revision": None}
        async with open_engine(spec.model_copy(update=changes)) as engine:
            if calibration.step_token:
                yield PerStepReward(lambda text, _: _step_logits(engine, text), calibration)
            else:
                yield VllmReward(engine, calibration)


async def _step_logits(engine: VllmEngine, text: str) -> list[list[float]]:
    from vllm import PoolingParams

    parameters = PoolingParams(task="token_classify", use_activation=False)
    return list((await engine.run("encode", text, parameters)).outputs.data.tolist())


class VllmReward:
    def __init__(self, engine: VllmEngine, calibration: Calibration) -> None:
        self._engine = engine
        self._calibration = calibration

    async def score(self, request: ScoreRequest) -> list[float]:
        logits = await asyncio.gather(*map(self._logit, self._calibration.closed(request)))
        return self._calibration.scores(logits)

    async def _logit(self, text: str) -> float:
        from vllm import PoolingParams

        parameters = PoolingParams(task="classify", use_activation=False)
        return float((await self._engine.run("encode", text, parameters)).outputs.data.item())
