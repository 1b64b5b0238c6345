"""Using all cores of one machine: several processes, each with a local pipeline of its own.

Beam's own multi-process mode hangs when a worker dies, and listens on every interface.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from stepmine.pipelines.graph import pipeline_options, run_pipeline
from stepmine.pipelines.order import WorkOrder
from stepmine.pipelines.worker import close_worker
from stepmine.sandbox import available_cores
from stepmine.schemas.errors import StepmineError


def run_processes(order: WorkOrder, shards: Sequence[int], flags: Sequence[str]) -> None:
    """Deal the shards out in turn. Each is a random sample, so the shares take about as long."""
    count = min(order.job.run.processes, len(shards))
    sandbox = order.job.sandbox
    if sandbox.workers is None:
        sandbox = sandbox.model_copy(update={"workers": max(1, available_cores() // count)})
    order = replace(order, job=order.job.model_copy(update={"sandbox": sandbox}))
    with ExitStack() as stack:
        children = []
        for index in range(count):
            child = subprocess.Popen(
                [sys.executable, "-m", __name__], stdin=subprocess.PIPE, start_new_session=True
            )
            children.append(stack.enter_context(child))
            assert child.stdin is not None
            pickle.dump((order, list(shards[index::count]), list(flags)), child.stdin)
            child.stdin.flush()
        statuses = [child.wait() for child in children]
    if failures := [status for status in statuses if status]:
        raise StepmineError(f"A worker process ended with status {failures[0]}.")


def _serve() -> None:
    logging.basicConfig(format="%(message)r")
    order, shards, flags = pickle.load(sys.stdin.buffer)

    def commit_and_exit() -> None:
        try:
            close_worker(order)
        finally:
            os._exit(1)

    def end_with_driver() -> None:
        os.read(sys.stdin.fileno(), 1)  # Returns when the driver's end of the pipe closes.
        commit_and_exit()

    # Slurm and systemd signal every process of a job, not the driver alone.
    signal.signal(signal.SIGTERM, lambda *_: commit_and_exit())
    threading.Thread(target=end_with_driver, daemon=True).start()
    try:
        run_pipeline(order, shards, pipeline_options(flags))
        close_worker(order)
    except StepmineError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _serve()
