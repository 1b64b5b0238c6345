"""A simulated workspace, the CLI as a process, a workspace's rows, and a local Dask cluster."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import yaml

import stepmine
from stepmine.schemas.result_tables import RESULT_TABLES
from testbed.simulation.world import write_problems


def import_simulated(folder: Path, count: int, seed: int = 0) -> Path:
    """Import simulated problems into the workspace `folder / "workspace"`, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    workspace = folder / "workspace"
    problems = write_problems(folder / f"puzzles-{seed}.jsonl", count, seed)
    stepmine.import_problems(problems, workspace=workspace)
    return workspace


def start_generate(job: dict, workspace: Path, *arguments: str, **options) -> subprocess.Popen:
    """`stepmine generate` in a process of its own, with its output captured."""
    file = workspace.with_suffix(".yaml")
    file.write_text(yaml.safe_dump(job))
    command = [sys.executable, "-m", "stepmine", "generate", file, "-w", workspace, *arguments]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def all_rows(workspace: Path | str) -> dict[str, list[tuple]]:
    """Every row of every result view, in a fixed order."""
    with stepmine.connect(workspace=workspace) as connection:
        return {
            table: connection.sql(f"FROM {table} ORDER BY ALL").fetchall()
            for table in RESULT_TABLES
        }


class Cluster:
    """A real Dask scheduler with worker processes, all on loopback."""

    def __init__(self, cluster) -> None:
        self._cluster = cluster
        self.flags = ["--runner=DaskRunner", f"--dask_client_address={cluster.scheduler_address}"]

    def workers(self) -> list[psutil.Process]:
        return [psutil.Process(nanny.pid) for nanny in self._cluster.workers.values() if nanny.pid]


@contextmanager
def dask_cluster(workers: int = 2) -> Iterator[Cluster]:
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    ) as cluster:
        yield Cluster(cluster)
