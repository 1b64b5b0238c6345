"""One simulated job, run in peace or under kills, restarts and failing requests."""

import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import stepmine
from testbed.rig import dask_cluster, import_simulated, start_generate
from testbed.simulation.engine import Costs
from testbed.simulation.server import serving

SEARCH = {"rollouts": 5, "candidates": 3}
RUN = {"shard_size": 4, "concurrency": 8, "commit_seconds": 0.5}
_PATIENCE_SECONDS = 120
_DYING_COMPACTION = """
import itertools, os, signal, sys, stepmine
changes = itertools.count()
def watch(event, args):
    is_removal = event == "os.remove" and os.path.exists(args[0])
    is_change = is_removal or (event == "open" and args[1] == "x")
    if is_change and "/round=" in str(args[0]) and next(changes) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
stepmine.compact(workspace=sys.argv[1])
"""


def undisturbed(folder: Path, problems: int) -> Path:
    workspace = import_simulated(folder, problems)
    with serving() as server:
        stepmine.generate({"policy": server.policy, "search": SEARCH}, workspace=workspace)
    return workspace


def disturbed(
    folder: Path, problems: int, kills: int, seed: int = 0
) -> tuple[Path, list[int], int]:
    """Returns the workspace, how many problems were done after each kill, and killed compactions.

    A compaction follows each kill of the driver. It is killed too, if it has enough to do.
    """
    workspace, rng, progress = import_simulated(folder, problems), random.Random(seed), []
    compactions = 0
    engine = {"costs": Costs(slots=8, decode_token=0.002), "failure_rate": 0.1}
    with dask_cluster() as cluster, ExitStack() as endpoint:
        server = endpoint.enter_context(serving(**engine))
        job = {"policy": server.policy, "search": SEARCH, "run": RUN}
        for kill in range(kills):
            before = server.stats()["requests"]
            with start_generate(job, workspace, "--", *(cluster.flags * (kill % 2))) as driver:
                if kill % 5 < 4:  # Every fifth is killed while it starts.
                    _await_requests(server, before + 40, driver)
                time.sleep(rng.uniform(0, 2))
                driver.kill()
            compactions += kill_compaction(workspace, rng)
            progress.append(sum(state.done for state in stepmine.status(workspace=workspace)))

        before = server.stats()["requests"]
        with start_generate(job, workspace, "--", *cluster.flags) as driver:
            _await_requests(server, before + 60, driver)
            cluster.workers()[0].kill()
            endpoint.close()
            endpoint.enter_context(serving(**engine, port=server.port))
            output, _ = driver.communicate()
        if driver.returncode:
            raise RuntimeError(f"The last run did not finish the round:\n{output}")
    return workspace, progress, compactions


def kill_compaction(workspace: Path, rng: random.Random) -> bool:
    """Compact, and die by SIGKILL at a random change to a result file. False if it ended first."""
    command = [sys.executable, "-c", _DYING_COMPACTION, workspace, str(rng.randrange(12))]
    status = subprocess.run(command, cwd=Path(__file__).parents[1]).returncode
    if status not in (0, -signal.SIGKILL):
        raise RuntimeError("The compaction failed.")
    return bool(status)


def _await_requests(server, count: int, driver: subprocess.Popen) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while server.stats()["requests"] < count:
        if driver.poll() is not None or time.monotonic() > deadline:
            driver.kill()
            raise RuntimeError(
                f"The driver was not at work to be disturbed:\n{driver.stdout.read()}"
            )
        time.sleep(0.05)
