import asyncio
import os
import socket
import subprocess
import sys

import pytest

import stepmine
from stepmine.sandbox import self_tests
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.records import Execution, Status
from testbed.completions_server import MODEL, CompletionsServer, replying
from tests.support.sandboxes import sandbox_spec


async def test_a_sound_machine_passes_and_keeps_no_trace(backend, tmp_path):
    spec, server = (
        sandbox_spec(backend),
        CompletionsServer(intercept=replying("x = 42\n<end_of_step>")),
    )
    await server.start()
    job = {"policy": {"backend": "server", "url": server.url, "model": MODEL}, "sandbox": spec}
    try:
        diagnosis = await asyncio.to_thread(stepmine.doctor, job, workspace=tmp_path / "new/runs")
    finally:
        await server.stop()
    assert diagnosis.passed, diagnosis
    assert [check.name for check in diagnosis.checks][-3:] == ["grader", "policy", "storage"]
    assert len(diagnosis.checks) == len(self_tests.SELF_TESTS) + 4
    assert not os.listdir(tmp_path)


def test_every_failure_is_shown_and_the_other_checks_still_run(tmp_path):
    (tmp_path / "file").touch()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        settings = ["sandbox.backend=docker", "policy.backend=server", f"policy.url={url}"]
        result = subprocess.run(
            [sys.executable, "-m", "stepmine", "doctor", "demo", "-w", tmp_path / "file"]
            + [f"--set={setting}" for setting in settings],
            env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none"},
            capture_output=True,
            text=True,
        )
    marks = [line.split()[:2] for line in result.stdout.splitlines() if line[0] != " "]
    assert marks == [["FAIL", "sandbox"], ["ok", "grader"], ["FAIL", "policy"], ["FAIL", "storage"]]
    assert (result.returncode, result.stderr) == (1, "Error: 3 of 4 checks failed.\n")


class Unconfined:
    """Runs the self-tests' own steps in plain Python, in one folder."""

    def __init__(self, folder):
        self._folder = folder

    async def run(self, steps):
        command = [sys.executable, "-S", "-c", "\n".join(steps)]
        stdout = await asyncio.to_thread(subprocess.check_output, command, cwd=self._folder)
        return Execution(Status.OK, stdout.decode())


@pytest.mark.parametrize(
    "name", ["files", "network", "environment", "processes", "isolation", "limits"]
)
async def test_each_proof_fails_without_confinement(name, tmp_path):
    with self_tests.canary(), pytest.raises(SandboxUnavailable, match=r"could|no limit"):
        await getattr(self_tests, name)(Unconfined(tmp_path))
