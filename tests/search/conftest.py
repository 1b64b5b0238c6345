import pytest_asyncio

from stepmine.grading import open_grader
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import SandboxSpec


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tools():
    """A real sandbox and grader."""
    async with open_sandbox(SandboxSpec()) as sandbox, open_grader() as grader:
        yield sandbox, grader
