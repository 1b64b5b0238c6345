"""Scoring with the engine."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepmine.models.calibration import Calibration
from stepmine.models.classifier import convert_value_head, has_value_head
from stepmine.models.scorers import LastTokenReward, PerStepReward
from stepmine.models.vllm.engine import VllmEngine, open_engine
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.protocols import RewardModel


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

            async def head(texts: list[str], _: str) -> list[float]:
                outputs = await asyncio.gather(*(_pool(engine, "classify", text) for text in texts))
                return [output.item() for output in outputs]

            async def pooler(text: str, _: str) -> list[list[float]]:
                return list((await _pool(engine, "token_classify", text)).tolist())

            if calibration.step_token:
                yield PerStepReward(pooler, calibration)
            else:
                yield LastTokenReward(head, calibration)


async def _pool(engine: VllmEngine, task: str, text: str) -> Any:
    """The head's raw outputs, as a tensor."""
    from vllm import PoolingParams

    parameters = PoolingParams(task=task, use_activation=False)
    return (await engine.run("encode", text, parameters)).outputs.data
