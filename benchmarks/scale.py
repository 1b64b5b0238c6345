"""Memory, time and start-up at scale, on the simulated policy, and how good `estimate` is."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import stepmine
from benchmarks.tables import print_table
from stepmine.labeling.rows import done_rows
from stepmine.schemas.records import Problem
from stepmine.search.tree import Tree
from stepmine.store.attempts import commit, to_tables
from stepmine.store.workspace import Workspace
from testbed.rig import dask_cluster, import_simulated, start_generate
from testbed.simulation.engine import Costs
from testbed.simulation.server import serving

SMALL_BUDGET = {"rollouts": 1, "candidates": 2, "answer": "output"}
_SHARD = 256


def resident_mb(worker: psutil.Process) -> float:
    """A worker with its sandbox and grader processes."""
    total = 0
    for process in (worker, *worker.children(recursive=True)):
        try:
            total += process.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total / 1e6


def result_bytes(workspace: Path, skip: set[Path]) -> int:
    return sum(path.stat().st_size for path in set(workspace.glob("*/round=1/*.parquet")) - skip)


def on_dask(scratch: Path, sizes: list[int]) -> None:
    rows = []
    for size in sizes:
        workspace = import_simulated(scratch / str(size), size, seed=2026)
        with serving() as server, dask_cluster(2) as cluster:
            job = {"policy": server.policy, "search": SMALL_BUDGET}
            peak = 0.0

            def sample(_: object) -> None:
                nonlocal peak
                peak = max(peak, *map(resident_mb, cluster.workers()))

            summary = stepmine.generate(
                job, workspace=workspace, beam_options=cluster.flags, on_progress=sample
            )
            stored = result_bytes(workspace, set())
            if size == max(sizes):
                pilot = stepmine.estimate(job, workspace=workspace, beam_options=cluster.flags)
                compared = [
                    ("Generated tokens", pilot.generated_tokens, summary.generated_tokens),
                    ("Storage, bytes", pilot.storage_bytes, stored),
                    ("Solved", pilot.solved, summary.solved),
                    ("Seconds", pilot.seconds, summary.seconds),
                ]
        each = 1000 * summary.seconds / size
        rows.append([f"{summary.done:,}", f"{summary.seconds:.0f}", f"{each:.1f}", f"{peak:.0f}"])
        print_table(["Problems", "Seconds", "ms a problem", "Peak MB a worker"], rows)
    print_table(
        [f"From {pilot.sampled:,} problems", "Projected", "Actual", "Off by"],
        [
            [name, f"{p.value:,.0f} ({p.low:,.0f} to {p.high:,.0f})", f"{actual:,.0f}",
             f"{p.value / actual - 1:+.1%}"]
            for name, p, actual in compared
        ],
    )  # fmt: skip


def fill_with_empty_trees(workspace: Path, count: int) -> None:
    """Commit as many files as a real run would. Resuming and `status` never open them."""
    query = f"SELECT problem_id FROM problems ORDER BY problem_id DESC LIMIT {count}"
    ids = stepmine.sql(query, workspace=workspace)["problem_id"].to_pylist()
    blank = done_rows("round-1", Problem("", "", ()), Tree(), 0)
    store = Workspace.open(workspace)
    for start in range(0, len(ids), _SHARD):
        outcomes = [blank["outcomes"][0] | {"problem_id": i} for i in ids[start : start + _SHARD]]
        commit(store, 1, to_tables(blank | {"outcomes": outcomes}))


def start_up(scratch: Path, size: int) -> None:
    workspace, rows = import_simulated(scratch / "whole", size, seed=2026), []
    for done in (0, size * 9 // 10):
        fill_with_empty_trees(workspace, done)
        with serving(costs=Costs(decode_token=0.05)) as server:
            started = time.time()
            with start_generate({"policy": server.policy}, workspace) as driver:
                while not (first := server.stats()["first_request"]):
                    if driver.poll() is not None:
                        raise RuntimeError(driver.stdout.read())
                    time.sleep(0.1)
                asked = time.time()
                command = [sys.executable, "-m", "stepmine", "status", "-w", workspace]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                rows.append([f"{done:,}", f"{first - started:.1f}", f"{time.time() - asked:.1f}"])
                driver.terminate()
                driver.communicate()
    print_table([f"Done of {size:,}", "Seconds to the first request", "Seconds for `status`"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["dask", "start"])
    parser.add_argument("--problems", type=int, nargs="+")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.part == "dask":
            on_dask(Path(scratch), args.problems or [5_000, 50_000])
        else:
            start_up(Path(scratch), max(args.problems or [747_000]))


if __name__ == "__main__":
    main()
