import pytest
import pytest_asyncio

from stepmine.sandbox import open_sandbox
from tests.support.sandboxes import sandbox_spec


@pytest.fixture(scope="session", params=["process", "bubblewrap", "docker"])
def backend(request):
    return request.param


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def sandbox(backend):
    """One worker, so that each step meets the server that the one before it used."""
    spec = sandbox_spec(backend, workers=1, timeout_seconds=0.4, memory_mb=256)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEPMINE_TEST_KEY", "a secret of the job")
        async with open_sandbox(spec) as opened:
            yield opened
