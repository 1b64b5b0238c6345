"""The Slurm script, with stand-ins for the programs that it starts."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from stepmine import load_job

SCRIPT = Path(__file__).parents[2] / "deploy/round.sbatch"
SLURM = {"SLURM_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "3", "SLURM_ARRAY_TASK_COUNT": "8"}
STAND_INS = {
    "vllm": 'printf "%s\\n" "$@" >"vllm-$8"; [ -z "$CRASH" ] && touch "up-$8" && exec sleep 60',
    "curl": 'port=${5#*1:}; [ -e "up-${port%/health}" ]',
    "sleep": '[ "$1" = 2 ] && exec /bin/sleep 0.05; exec /bin/sleep "$1"',
    "stepmine": """
        if [ "$1" = doctor ]; then echo "tried $5"; [ "$5" = "sandbox.backend=$WORKS" ]; exit; fi
        trap 'touch committed; exit 1' TERM
        printf "%s\\n" "$@" >generate
        while [ -n "$STAY" ]; do /bin/sleep 0.05; done""",
}


@pytest.fixture
def sbatch(tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def start(*arguments, **variables):
        env = SLURM | {"PATH": f"{tmp_path}:{os.defpath}", "WORKS": "process"} | variables
        command = ["bash", SCRIPT, *arguments]
        return subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True)

    return start


def test_a_task_serves_both_models_and_runs_its_own_share(sbatch, tmp_path):
    (tmp_path / "my runs/models/ppm-2").mkdir(parents=True)
    with sbatch("round3", "my runs", "my/model", "ppm-2", WORKS="bubblewrap") as task:
        task.communicate(timeout=30)  # Its servers hold the pipe until they are ended.
    arguments = (tmp_path / "generate").read_text().splitlines()
    assert (task.returncode, arguments[:4]) == (0, ["generate", "round3", "--workspace", "my runs"])
    job = load_job("round3", arguments[5::2])
    assert (job.run.task, job.run.tasks, job.sandbox.backend) == (3, 8, "bubblewrap")
    assert (job.policy.model, job.reward.url) == ("my/model", ("http://127.0.0.1:20015/v1",))
    served = (tmp_path / "vllm-20015").read_text()
    assert served.startswith("serve\nmy runs/models/ppm-2\n--served-model-name\nppm-2\n")


def test_with_no_sandbox_no_model_is_loaded(sbatch, tmp_path):
    with sbatch("round2", "runs", "m", WORKS="none") as task:
        assert "tried sandbox.backend=bubblewrap" in task.communicate(timeout=30)[1]
    assert (task.returncode, list(tmp_path.glob("vllm-*"))) == (1, [])


def test_a_server_that_dies_ends_the_task(sbatch):
    with sbatch("round2", "runs", "m", CRASH="yes") as task:
        assert "policy server ended" in task.communicate(timeout=30)[1]
    assert task.returncode == 1


def test_slurms_warning_reaches_the_driver(sbatch, tmp_path):
    with sbatch("round2", "runs", "m", STAY="yes") as task:
        while task.poll() is None and not (tmp_path / "generate").exists():
            time.sleep(0.01)
        task.send_signal(signal.SIGTERM)
        task.communicate(timeout=30)
    assert (tmp_path / "committed").exists()
