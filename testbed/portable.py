"""A simulated job on Beam's portable path, as on Flink: python -m testbed.portable WORKSPACE.

A job service runs the graph, and asks a worker pool for an SDK harness in another process. Both
listen on every interface, so this starts only in a network namespace that has loopback alone.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import time

import psutil

import stepmine
from stepmine.pipelines.worker import Worker
from testbed.simulation.server import serving

_POOL_PORT = 50000
_SET_FLAGS, _UP = 0x8914, 0x41


def main(workspace: str) -> None:
    if any(stats.isup for stats in psutil.net_if_stats().values()):
        sys.exit("Run this under `unshare --user --map-root-user --net`.")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    Worker.__init__ = lambda *_: sys.exit("The driver's own process was given work.")
    # The pool starts each harness as plain `python`.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    pool = [sys.executable, "-m", "apache_beam.runners.worker.worker_pool_main"]
    options = ["--runner=PortableRunner", "--job_endpoint=embed", "--environment_type=EXTERNAL"]
    options += [f"--environment_config=localhost:{_POOL_PORT}", "--sdk_location=container"]
    with serving() as server, subprocess.Popen([*pool, f"--service_port={_POOL_PORT}"]) as workers:
        try:
            while workers.poll() is None and not _listens(_POOL_PORT):
                time.sleep(0.1)
            job = {"policy": server.policy, "search": {"rollouts": 6, "candidates": 3}}
            job["run"] = {"shard_size": 8}
            stepmine.generate(job, workspace=workspace, beam_options=options)
        finally:
            for harness in psutil.Process(workers.pid).children():
                harness.kill()
            workers.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    main(sys.argv[1])
