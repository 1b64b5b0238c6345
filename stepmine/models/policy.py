"""From a policy spec to a live back end."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from stepmine.models import hub
from stepmine.models.common import ModelInfo
from stepmine.models.server.client import open_client
from stepmine.models.server.completions import Completer, ServerPolicy
from stepmine.models.server.inquiry import check_servers, served_chat_frame
from stepmine.models.torch.engine_thread import open_engine_thread
from stepmine.models.torch.policy import TorchPolicy
from stepmine.models.vllm.engine import open_engine
from stepmine.models.vllm.policy import VllmPolicy
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.protocols import Policy


@asynccontextmanager
async def open_policy(spec: PolicySpec, layers: Sequence[int] = ()) -> AsyncIterator[Policy]:
    """Start the back end, for use on this event loop. Leaving ends the calls still in flight.

    `layers` are those whose hidden states `torch` is to keep.
    """
    match spec.backend:
        case "server":
            async with open_client(spec, Completer) as client:
                yield ServerPolicy(client)
        case "torch":
            async with open_engine_thread(spec, layers) as thread:
                yield TorchPolicy(thread)
        case "vllm":
            async with open_engine(spec) as engine:
                yield VllmPolicy(engine)


async def check_policy(spec: PolicySpec) -> ModelInfo:
    """Find out within seconds, loading no weights, whether `open_policy` can work.

    Raises UsageError for a fault of the spec or the installation, and PolicyUnavailable if no
    server answers. Endpoints that are down while another one works are logged as warnings.
    """
    if spec.backend == "server":
        return await check_servers(spec)
    return await asyncio.to_thread(hub.check_model, spec)


async def chat_frame(spec: PolicySpec) -> tuple[str, str]:
    """The text that the model's chat template puts before and after one user message.

    The generation prompt is included. Tokens that the tokenizer adds to any text, such as BOS,
    are left out. Raises UsageError if the template cannot be had.
    """
    if spec.backend == "server" and (frame := await served_chat_frame(spec)):
        return frame
    return await asyncio.to_thread(hub.chat_frame, spec)
