"""How often a first step that takes a second is run, in a simulated tree with a real sandbox.

Every candidate for the first step is made to sleep. Programs run one at a time, so one that takes
a second has run its first step. Without snapshots, every program would.
"""

import asyncio
import time
from collections import Counter
from statistics import fmean

from benchmarks.search_yield import SEARCH
from benchmarks.tables import print_table
from stepmine.formats.rstar import Rstar
from stepmine.pipelines.tools import Tools
from stepmine.runs.kinds.generate import Generate
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem
from stepmine.search.generator import SOLVE, Generator
from stepmine.search.strategies import STRATEGIES
from stepmine.tasks.math.task import Math
from testbed.simulation.policy import SimulatedPolicy
from testbed.simulation.world import make_problems

_PROBLEMS = 3


class SlowStart:
    def __init__(self, sandbox) -> None:
        self._sandbox, self._turn = sandbox, asyncio.Lock()
        self.programs, self.runs = Counter(), Counter()

    async def run(self, steps):
        first, *later = steps
        async with self._turn:
            started = time.monotonic()
            result = await self._sandbox.run([f"__import__('time').sleep(1)\n{first}", *later])
            self.programs[first] += 1
            self.runs[first] += time.monotonic() - started >= 1
        return result


async def measure(operations: int) -> list[object]:
    job = Job(
        policy={"model": "simulated", "max_step_tokens": 128}, search=SEARCH | {"max_depth": 16}
    )
    kind, task = Generate("round-1", job, STRATEGIES.find("adaptive")), Math()
    generator = Generator(SimulatedPolicy(), job.policy, {SOLVE: Rstar.tuned_prompt}, Rstar())
    counts = []
    async with open_sandbox(job.sandbox) as sandbox, task.open():
        for row in make_problems(_PROBLEMS, 2026, (operations, operations)):
            slow, problem = SlowStart(sandbox), Problem("", row["question"], (row["answer"],))
            await kind.search(problem, Tools(Rstar(), task, {"policy": generator}, slow))
            ((first, programs),) = slow.programs.most_common(1)
            every = (len(slow.programs), slow.programs.total(), slow.runs.total())
            counts.append((programs, slow.runs[first], *every))
    return [operations, *(f"{fmean(column):.1f}" for column in zip(*counts, strict=True))]


if __name__ == "__main__":
    header = ["Operations", "Programs after the most followed first step", "Its runs"]
    header += ["All first steps", "Programs after them", "Their runs"]
    print_table(header, [asyncio.run(measure(operations)) for operations in (5, 12)])
