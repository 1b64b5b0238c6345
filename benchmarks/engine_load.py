"""How busy a simulated engine's decode slots stay, from the first request to the last.

Beside the pipeline runs a lock-step loop over the same problems, with the same search: it takes one
shard at a time, and sends the requests of all its trees together once the last of them is ready.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

import stepmine
from benchmarks.search_yield import SEARCH
from benchmarks.tables import print_table
from stepmine.formats.rstar import Rstar
from stepmine.models import open_policy
from stepmine.pipelines.tools import Tools
from stepmine.runs.kinds.generate import Generate
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem
from stepmine.search.generator import SOLVE, Generator
from stepmine.store.workspace import Workspace
from stepmine.tasks.math.task import Math
from testbed.rig import import_simulated
from testbed.simulation.engine import Costs
from testbed.simulation.server import serving


class LockStep:
    """A policy that serves one batch at a time, like a loop around an engine's `generate`."""

    def __init__(self, policy, trees: int) -> None:
        self._policy = policy
        self._trees = trees
        self._batch = []
        self._serving = None

    async def sample(self, request):
        reply = asyncio.get_running_loop().create_future()
        self._batch.append((request, reply))
        self._send_if_ready()
        return await reply

    def leave(self) -> None:
        self._trees -= 1
        self._send_if_ready()

    def _send_if_ready(self) -> None:
        if self._batch and len(self._batch) == self._trees:
            batch, self._batch = self._batch, []
            self._serving = asyncio.create_task(self._serve(batch))

    async def _serve(self, batch) -> None:
        results = await asyncio.gather(*(self._policy.sample(request) for request, _ in batch))
        for (_, reply), result in zip(batch, results, strict=True):
            reply.set_result(result)


async def lock_step(job: Job, workspace: Path) -> None:
    problems = stepmine.sql("FROM problems ORDER BY problem_id", workspace=workspace).to_pylist()
    kind, task = Generate.plan(Workspace.open(workspace), job).kind, Math()
    async with open_policy(job.policy) as policy, open_sandbox(job.sandbox) as sandbox, task.open():

        async def solve(batcher: LockStep, row: dict) -> None:
            generators = {
                "policy": Generator(batcher, job.policy, {SOLVE: Rstar.tuned_prompt}, Rstar())
            }
            problem = Problem(row["problem_id"], row["question"], tuple(row["answers"]))
            await kind.search(problem, Tools(Rstar(), task, generators, sandbox))
            batcher.leave()

        for start in range(0, len(problems), job.run.shard_size):
            shard = problems[start : start + job.run.shard_size]
            batcher = LockStep(policy, len(shard))
            await asyncio.gather(*(solve(batcher, row) for row in shard))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=512)
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--token-seconds", type=float, default=0.012)
    parser.add_argument("--seed", type=int, default=2026)
    args = parser.parse_args()

    def pipeline(job: Job, workspace: Path) -> None:
        stepmine.generate(job, workspace=workspace)

    loops = {
        "stepmine": (pipeline, True),
        "No prefetch": (pipeline, False),
        "No prefetch, in lock step": (lambda *where: asyncio.run(lock_step(*where)), False),
    }
    rows, costs = [], Costs(slots=args.slots, decode_token=args.token_seconds)
    for name, (loop, prefetch) in loops.items():
        with tempfile.TemporaryDirectory() as scratch, serving(costs=costs) as server:
            job = {"policy": server.policy, "search": SEARCH | {"prefetch": prefetch}}
            loop(stepmine.load_job(job), import_simulated(Path(scratch), args.problems, args.seed))
            stats = server.stats()
        rows.append(
            [name, f"{stats['tokens']:,}", f"{stats['seconds']:.0f}", f"{stats['busy']:.1%}"]
        )
    print_table(["Loop", "Tokens", "Seconds", "Slots busy"], rows)


if __name__ == "__main__":
    main()
