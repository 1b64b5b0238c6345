"""From a policy spec to a live back end."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from stepmine.models import hub
from stepmine.models.common import ModelInfo
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.protocols import Policy


@asynccontextmanager
async def open_policy(spec: PolicySpec, layers: Sequence[int] = ()) -> AsyncIterator[Policy]:
    """Start the back end, for use on this event loop. Leaving ends the calls still in flight.

    `layers` are those whose hidden states `torch` is to keep.
    """
    opened: AbstractAsyncContextManager[Policy]
    match spec.backend:
        case "server":
            from stepmine.models.server.completions import open_server

            opened = open_server(spec)
        case "torch":
            from stepmine.models.torch.backends import open_torch

            opened = open_torch(spec, layers)
        case "vllm":
            from stepmine.models.vllm.policy import open_vllm

            opened = open_vllm(spec)
    async with opened as policy:
        yield policy


async def check_policy(spec: PolicySpec) -> ModelInfo:
    """Find out within seconds, loading no weights, whether `open_policy` can work.

    Raises UsageError for a fault of the spec or the installation, and PolicyUnavailable if no
    server answers. Endpoints that are down while another one works are logged as warnings.
    """
    if spec.backend == "server":
        from stepmine.models.server.inquiry import check_servers

        return await check_servers(spec)
    return await asyncio.to_thread(hub.check_model, spec)


async def chat_frame(spec: PolicySpec) -> tuple[str, str]:
    """The text that the model's chat template puts before and after one user message.

    The generation prompt is included. Tokens that the tokenizer adds to any text, such as BOS,
    are left out. Raises UsageError if the template cannot be had.
    """
    if spec.backend == "server":
        from stepmine.models.server.inquiry import served_chat_frame

        if frame := await served_chat_frame(spec):
            return frame
    return await asyncio.to_thread(hub.chat_frame, spec)
