"""`label` beside eight completions after every step, with a simulated completer of known truth.

python -m benchmarks.first_errors [--seed 2] [--set label.confidence=0.9]

Both methods ask the same server about the same solutions. The defaults were chosen on seed 1.
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import stepmine
from benchmarks.tables import print_table
from stepmine.concurrency import together, wait_for
from stepmine.models import open_policy
from stepmine.schemas.protocols import Policy
from stepmine.schemas.records import Finish, SampleRequest
from stepmine.training.metrics import wilson
from testbed.simulation.completer import World, first_error, import_written, serving

PER_STEP = 8
CASES = {
    "Mixed, 4 solutions a problem": (World(), 500, 4),
    "Mixed, 1 solution a problem": (World(), 2000, 1),
    "Easier, 4 solutions a problem": (World(solve_rates=(0.5, 0.9)), 500, 4),
    "Easier, 1 solution a problem": (World(solve_rates=(0.5, 0.9)), 2000, 1),
}
"""A world, its problems, and the solutions to each."""

_SOLUTIONS = """
SELECT question, problems.answer AS gold, steps, first_error
FROM trajectories JOIN problems USING (problem_id)
JOIN first_errors USING (round, run, problem_id, tree, leaf_id)
ORDER BY problem_id, leaf_id
"""


@dataclass(frozen=True)
class Result:
    labels: list[int | None]
    """For each wrong solution."""
    completions: int


async def every_step(job: stepmine.Job, solutions: list[dict]) -> list[int]:
    async with open_policy(job.policy) as policy:
        return [await _first_hopeless(policy, solution, job.seed) for solution in solutions]


async def _first_hopeless(policy: Policy, solution: dict, seed: int) -> int:
    """The first step after which no completion is right. The last step needs none."""
    rng, steps = random.Random(f"{seed} {solution['steps']}"), solution["steps"]
    prompts = [f"{solution['question']}\n{''.join(steps[:n])}" for n in range(1, len(steps))]
    drawn = await together(
        policy.sample(SampleRequest(prompt, rng.getrandbits(60), 1024, PER_STEP))
        for prompt in prompts
    )
    right = f"\\boxed{{{solution['gold']}}}"
    solved = [any(c.finish is not Finish.LENGTH and right in c.text for c in own) for own in drawn]
    return [*solved, False].index(False)


def compare(
    world: World, problems: int, each: int, seed: int, overrides: list[str]
) -> Iterator[list]:
    with tempfile.TemporaryDirectory() as folder, serving(world) as server:
        workspace = import_written(Path(folder), world, problems, each, seed)
        job = stepmine.load_job({"seed": seed, "policy": server.model | {"format": "prose"}})
        stepmine.label(job, run="solutions-sums", workspace=workspace, overrides=overrides)
        solutions = stepmine.sql(_SOLUTIONS, workspace=workspace).to_pylist()
        wrong = [s for s in solutions if first_error(s["question"], s["steps"]) >= 0]
        ours = Result([s["first_error"] for s in wrong], server.completions)
        labels = wait_for(every_step(job, wrong))
        theirs = Result(labels, server.completions - ours.completions)
    truth = [first_error(s["question"], s["steps"]) for s in wrong]
    on_all = PER_STEP * sum(len(s["steps"]) - 1 for s in solutions)
    for method, result, in_all in (("label", ours, ours.completions), ("8 a step", theirs, on_all)):
        found = sum(a == b for a, b in zip(result.labels, truth, strict=True)) / len(wrong)
        unknown = result.labels.count(None) / len(wrong)
        (low, high), share = wilson(found, len(wrong)), result.completions / theirs.completions
        yield [
            method,
            f"{len(wrong):,} of {len(solutions):,}",
            f"{found:.1%} ({100 * low:.1f} to {100 * high:.1f})",
            f"{1 - found - unknown:.1%}",
            f"{unknown:.1%}",
            f"{in_all:,} ({in_all / on_all:.1%})",
            f"{result.completions / len(wrong):.1f} ({share:.1%})",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    header = ["Problems", "Method", "Wrong solutions", "Found", "Misplaced", "Unknown"]
    print_table(
        [*header, "Completions", "For each wrong solution"],
        [
            [name, *row]
            for name, case in CASES.items()
            for row in compare(*case, args.seed, args.set)
        ],
    )


if __name__ == "__main__":
    main()
