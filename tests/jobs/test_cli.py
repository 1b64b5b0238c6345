"""The commands as a user runs them."""

import re
import resource
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

import stepmine
from testbed.rig import start_generate
from testbed.simulation.engine import Costs
from testbed.simulation.server import serving
from tests.support.commands import cli
from tests.support.simulated import import_simulated, simulated_job


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "nosuch.yaml"], "There is no job file nosuch.yaml"),
        (["generate", "demo", "--set", "serch.rollouts=1"], "Did you mean search?"),
        (["generate", "round1", "--problems", "nosuch.jsonl"], "nosuch.jsonl"),
        (["generate", "round1"], "There is no workspace"),
        (["status"], "There is no workspace"),
        (["sql", "--veiws"], "There is no option --veiws"),
    ],
)
def test_bad_usage_is_a_message_and_status_2(tmp_path, arguments, message):
    result = cli(*arguments, "-w", tmp_path / "workspace")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_an_unreachable_server_is_named(tmp_path):
    with socket.socket() as bound:  # Ours, and not listening.
        bound.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound.getsockname()[1]}/v1"
        workspace = import_simulated(tmp_path, 1)
        settings = "--set", f"policy.url={url}", "--set", "policy.startup_seconds=0"
        result = cli("generate", "round1", *settings, "-w", workspace)
    assert result.returncode == 1
    assert url in result.stderr
    assert "Traceback" not in result.stderr


def test_version_and_help():
    assert cli("--version").stdout == f"stepmine {stepmine.__version__}\n"
    for command in ([], ["export"], ["runs", "restore"]):
        shown = cli(*command, "--help").stdout
        assert "--help" in shown
        assert "bool" not in shown.lower()


def test_a_query_may_begin_with_a_comment(mined):
    query = "-- How many?\nSELECT count(*) AS n FROM outcomes"
    assert cli("sql", query, "--format", "csv", "-w", mined).stdout.split() == ["n", "24"]


def test_querying_loads_no_heavy_library():
    code = (
        "import sys, stepmine.cli, stepmine.jobs.query, stepmine.jobs.status; "
        "print({'apache_beam', 'torch', 'sympy', 'docker', 'aiohttp'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("stop", "processes"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)], ids=["ctrl-c", "sigterm"]
)
def test_status_watches_a_run_and_a_signal_keeps_its_finished_trees(tmp_path, stop, processes):
    workspace = import_simulated(tmp_path, 600)
    with serving(costs=Costs(slots=2, decode_token=0.001)) as server:
        job = simulated_job(server, run={"concurrency": 4, "processes": processes})
        with start_generate(job, workspace) as driver:
            while driver.poll() is None and not any(
                state.activity.problems_per_second for state in stepmine.status(workspace=workspace)
            ):
                time.sleep(0.3)
            running = cli("status", "-w", workspace).stdout
            # As under Slurm, the worker processes get the signal too.
            for process in psutil.Process(driver.pid).children() if processes > 1 else ():
                process.send_signal(stop)
            driver.send_signal(stop)
            output, _ = driver.communicate(timeout=60)
    assert "Round 1: running on" in running
    assert "0 of 600" in running
    assert "Bottleneck   policy" in running
    assert driver.returncode == 1
    assert "Interrupted" in output
    assert re.search(
        r"in flight is dropped.*about [\d,]+ generated tokens, on [1-8] problem", output
    )
    assert "Traceback" not in output
    (state,) = stepmine.status(workspace=workspace)
    assert (state.done > 0, state.failed, state.activity) == (True, 0, None)


def test_a_write_that_fails_names_the_file_and_the_next_run_recovers(simulated_server, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, resource.RLIM_INFINITY))

    workspace, job = import_simulated(tmp_path, 12), simulated_job(simulated_server)
    with start_generate(job, workspace, preexec_fn=no_room) as driver:
        output, _ = driver.communicate(timeout=120)
    assert driver.returncode == 1
    assert f"Error: Cannot write {workspace}/trajectories/round=1/" in output
    assert "Traceback" not in output

    with start_generate(job, workspace) as driver:
        output, _ = driver.communicate(timeout=120)
    assert driver.returncode == 0
    assert "of 12 (" in output
    assert "stepmine export sft" in output
    assert len(list(workspace.glob("nodes/*/*"))) == len(list(workspace.glob("pairs/*/*"))) == 1
