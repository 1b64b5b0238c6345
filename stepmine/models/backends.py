"""From the spec of a policy or a reward model to a live back end."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from stepmine.models import hub
from stepmine.models.calibration import Calibration, read_calibration
from stepmine.models.common import ModelInfo
from stepmine.models.scorers import LastTokenReward, PerStepReward
from stepmine.models.server.chat import completer
from stepmine.models.server.classify import Classifier, StepPooler
from stepmine.models.server.client import open_client
from stepmine.models.server.completions import ServerPolicy
from stepmine.models.server.inquiry import check_servers, served_chat_frame, servers_continue_turns
from stepmine.models.templated import ChatTemplate, TemplatedPolicy, local_chat_frame
from stepmine.models.torch.call import ScoreCall
from stepmine.models.torch.engine_thread import open_engine_thread
from stepmine.models.torch.policy import TorchPolicy
from stepmine.models.vllm.engine import open_engine
from stepmine.models.vllm.policy import VllmPolicy
from stepmine.models.vllm.reward import open_vllm_reward
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import PolicySpec, RewardSpec
from stepmine.schemas.protocols import Policy, RewardModel


@asynccontextmanager
async def open_policy(spec: PolicySpec, layers: Sequence[int] = ()) -> AsyncIterator[Policy]:
    """Start the back end, for use on this event loop. Leaving ends the calls still in flight.

    `layers` are those whose hidden states `torch` is to keep.
    """
    template = None
    if spec.api == "chat" and spec.backend != "server":
        template = await asyncio.to_thread(ChatTemplate, spec)

    def chatting(policy: Policy) -> Policy:
        return TemplatedPolicy(policy, template) if template else policy

    match spec.backend:
        case "server":
            async with open_client(spec, partial(completer, spec)) as client:
                yield ServerPolicy(client)
        case "torch":
            async with open_engine_thread(spec, layers) as thread:
                yield chatting(TorchPolicy(thread))
        case "vllm":
            async with open_engine(spec) as engine:
                yield chatting(VllmPolicy(engine))


async def check_policy(spec: PolicySpec) -> ModelInfo:
    """Find out within seconds, loading no weights, whether `open_policy` can work.

    Raises UsageError for a fault of the spec or the installation, and PolicyUnavailable if no
    server answers. Endpoints that are down while another one works are logged as warnings.
    """
    if spec.backend == "server":
        return await check_servers(spec)
    return await asyncio.to_thread(hub.check_model, spec)


async def continues_turns(spec: PolicySpec) -> bool:
    """Whether the model can be made to go on with a message that it has begun."""
    if spec.continues_turns is not None:
        return spec.continues_turns
    return spec.api != "chat" or spec.backend != "server" or await servers_continue_turns(spec)


async def chat_frame(spec: PolicySpec) -> tuple[str, str]:
    """The text that the model's chat template puts before and after one user message.

    The generation prompt is included. Tokens that the tokenizer adds to any text, such as BOS,
    are left out. Raises UsageError if the template cannot be had.
    """
    if spec.backend == "server" and (frame := await served_chat_frame(spec)):
        return frame
    return await asyncio.to_thread(local_chat_frame, spec)


@asynccontextmanager
async def open_reward(spec: RewardSpec, calibration: Calibration) -> AsyncIterator[RewardModel]:
    """Start the back end, as `open_policy` does."""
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
