"""A sandbox for work that may never need one."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

from stepmine.sandbox.pool import open_sandbox
from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Execution


class OnDemandSandbox:
    """It starts with its first program, and ends with `stack`. A failed start is not repeated."""

    def __init__(self, spec: SandboxSpec, stack: AsyncExitStack) -> None:
        self._spec, self._stack = spec, stack
        self._starting: asyncio.Future[Sandbox] | None = None

    async def run(self, steps: Sequence[str]) -> Execution:
        if self._starting is None:
            opening = self._stack.enter_async_context(open_sandbox(self._spec))
            self._starting = asyncio.ensure_future(opening)
        return await (await self._starting).run(steps)
