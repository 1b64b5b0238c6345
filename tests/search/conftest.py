import pytest_asyncio

from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import SandboxSpec
from stepmine.tasks.math.task import Math


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tools():
    """A real sandbox and task."""
    task = Math()
    async with open_sandbox(SandboxSpec()) as sandbox, task.open():
        yield sandbox, task
