"""From a reward spec to a live back end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from stepmine.models import hub
from stepmine.models.calibration import Calibration, read_calibration
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.protocols import RewardModel


@asynccontextmanager
async def open_reward(spec: RewardSpec, calibration: Calibration) -> AsyncIterator[RewardModel]:
    """Start the back end, for use on this event loop. Leaving ends the calls still in flight."""
    opened: AbstractAsyncContextManager[RewardModel]
    match spec.backend:
        case "server":
            from stepmine.models.server.classify import open_server_reward

            opened = open_server_reward(spec, calibration)
        case "torch":
            from stepmine.models.torch.backends import open_torch_reward

            opened = open_torch_reward(spec, calibration)
        case "vllm":
            from stepmine.models.vllm.reward import open_vllm_reward

            opened = open_vllm_reward(spec, calibration)
    async with opened as reward_model:
        yield reward_model


async def check_reward(spec: RewardSpec, known: Calibration | None = None) -> Calibration:
    """Find out within seconds whether `open_reward` can work. Raises as `check_policy` does."""
    if spec.backend != "server":
        hub.require_extra(spec)
        return known or await asyncio.to_thread(read_calibration, spec)

    from stepmine.models.server.inquiry import check_servers

    try:
        calibration = known or await asyncio.to_thread(read_calibration, spec)
    except UsageError:
        await check_servers(spec)  # A server that is down, or of another kind, is the first cause.
        raise
    await check_servers(spec.model_copy(update={"step_token": calibration.step_token}))
    return calibration
