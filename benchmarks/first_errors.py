"""`label` beside eight completions after every step, with a simulated completer of known truth.

python -m benchmarks.first_errors [--seed 2] [--set label.confidence=0.9]

Both methods ask the same server about the same solutions. The defaults were chosen on seed 1.
"""

import argparse
import random
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import stepmine
from benchmarks.tables import print_table
from stepmine.cli.terminal import percent
from stepmine.concurrency import together, wait_for
from stepmine.models import open_policy
from stepmine.schemas.protocols import Policy
from stepmine.schemas.records import Finish, SampleRequest
from stepmine.training.metrics import wilson
from testbed.simulation.completer import World, first_error, import_written, serving

PER_STEP = 8
CASES = {
    "Mixed, 4 solutions a problem": (World(), 500, 4),
    "Mixed, 1 solution a problem": (World(), 1000, 1),
    "Easier, 4 solutions a problem": (World(solve_rates=(0.5, 0.9)), 500, 4),
    "Easier, 1 solution a problem": (World(solve_rates=(0.5, 0.9)), 1000, 1),
}
"""A world, its problems, and the solutions to each."""

_SOLUTIONS = """
SELECT question, problems.answer AS gold, steps, first_error, confidence
FROM trajectories JOIN problems USING (problem_id)
JOIN first_errors USING (round, run, problem_id, tree, leaf_id)
ORDER BY problem_id, leaf_id
"""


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
) -> tuple[list[list[str]], list[dict]]:
    """A row for each method, and the wrong solutions with their labels and their truth."""
    with tempfile.TemporaryDirectory() as folder, serving(world) as server:
        workspace = import_written(Path(folder), world, problems, each, seed)
        job = stepmine.load_job({"seed": seed, "policy": server.model | {"format": "prose"}})
        stepmine.label(job, run="solutions-sums", workspace=workspace, overrides=overrides)
        solutions = stepmine.sql(_SOLUTIONS, workspace=workspace).to_pylist()
        known = [s | {"truth": first_error(s["question"], s["steps"])} for s in solutions]
        wrong = [s for s in known if s["truth"] >= 0]
        ours = server.completions
        labels = wait_for(every_step(job, wrong))
        theirs = server.completions - ours
    # Eight after every step is run on the wrong solutions. Its cost on the rest is only counted.
    on_all = PER_STEP * sum(len(s["steps"]) - 1 for s in solutions)

    def row(method: str, labels: list[int | None], on_wrong: int, in_all: int) -> list[str]:
        found = sum(a == s["truth"] for a, s in zip(labels, wrong, strict=True)) / len(wrong)
        unknown = labels.count(None) / len(wrong)
        return [
            f"{len(wrong):,} of {len(solutions):,}",
            method,
            percent(found, *wilson(found, len(wrong))),
            f"{1 - found - unknown:.1%}",
            f"{unknown:.1%}",
            f"{in_all:,} ({in_all / on_all:.1%})",
            f"{on_wrong / len(wrong):.1f} ({on_wrong / theirs:.1%})",
        ]

    own = row("`label`", [s["first_error"] for s in wrong], ours, ours)
    return [own, row("8 a step", labels, theirs, on_all)], wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    results = {name: compare(*case, args.seed, args.set) for name, case in CASES.items()}
    header = ["Problems", "Wrong solutions", "Method", "Found", "Misplaced", "Unknown"]
    print_table(
        [*header, "Completions", "For each wrong solution"],
        [[name, *row] for name, (rows, _) in results.items() for row in rows],
    )
    labelled = [s for _, wrong in results.values() for s in wrong if s["first_error"] is not None]
    bands = {
        f"{low} to {high}": [
            s["first_error"] == s["truth"] for s in labelled if low < s["confidence"] <= high
        ]
        for low, high in pairwise((0.5, 0.7, 0.8, 0.9, 1))
    }
    print_table(
        ["Confidence", "Labels", "Right"],
        [[band, f"{len(own):,}", f"{fmean(own):.1%}"] for band, own in bands.items() if own],
    )


if __name__ == "__main__":
    main()
