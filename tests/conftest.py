import shutil
import signal

import pytest

import stepmine
from testbed.simulation.server import serving
from tests.support.simulated import import_simulated, simulated_job

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def simulated_server():
    with serving() as server:
        yield server


@pytest.fixture(scope="session")
def mined(simulated_server, tmp_path_factory):
    """A finished round of 24 simulated problems. Tests that write take `mined_copy`."""
    workspace = import_simulated(tmp_path_factory.mktemp("mined"), 24)
    stepmine.generate(simulated_job(simulated_server, run={"shard_size": 8}), workspace=workspace)
    return workspace


@pytest.fixture
def mined_copy(mined, tmp_path):
    return shutil.copytree(mined, tmp_path / "workspace")
