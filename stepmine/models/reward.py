"""From a reward spec to a live back end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stepmine.models import hub
from stepmine.models.calibration import Calibration, read_calibration
from stepmine.models.scorers import LastTokenReward, PerStepReward
from stepmine.models.server.classify import Classifier, StepPooler
from stepmine.models.server.client import open_client
from stepmine.models.server.inquiry import check_servers
from stepmine.models.torch.call import ScoreCall
from stepmine.models.torch.engine_thread import open_engine_thread
from stepmine.models.vllm.reward import open_vllm_reward
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.protocols import RewardModel


@asynccontextmanager
async def open_reward(spec: RewardSpec, calibration: Calibration) -> AsyncIterator[RewardModel]:
    """Start the back end, for use on this event loop. Leaving ends the calls still in flight."""
    match spec.backend:
        case "server" if calibration.step_token:
            async with open_client(spec, StepPooler) as poolers:
                yield PerStepReward(
                    lambda text, key: poolers.call(lambda api: api.logits(text), key, 1),
                    calibration,
                )
        case "server":
            async with open_client(spec, Classifier) as client:
                yield LastTokenReward(
                    lambda texts, key: client.call(lambda api: api.logits(texts), key, len(texts)),
                    calibration,
                )
        case "torch":
            async with open_engine_thread(spec) as thread:
                yield LastTokenReward(lambda texts, _: thread.submit(ScoreCall(texts)), calibration)
        case "vllm":
            async with open_vllm_reward(spec, calibration) as reward_model:
                yield reward_model


async def check_reward(spec: RewardSpec, known: Calibration | None = None) -> Calibration:
    """Find out within seconds whether `open_reward` can work. Raises as `check_policy` does."""
    if spec.backend != "server":
        hub.require_extra(spec)
        return known or await asyncio.to_thread(read_calibration, spec)
    try:
        calibration = known or await asyncio.to_thread(read_calibration, spec)
    except UsageError:
        await check_servers(spec)  # A server that is down, or of another kind, is the first cause.
        raise
    await check_servers(spec.model_copy(update={"step_token": calibration.step_token}))
    return calibration
