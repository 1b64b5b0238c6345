"""Majority vote against an ORM, a PRM, Q-regression and a PPM, on the same samples.

It takes the first round of the self-evolution benchmark from its folder, or makes it.
"""

import argparse
import logging
from dataclasses import astuple
from itertools import product
from pathlib import Path

import stepmine
from benchmarks.stories.setting import REWARD_TRAINING, Setting
from benchmarks.tables import print_table
from stepmine.cli.terminal import percent
from stepmine.jobs.evaluate import Evaluation

NAMES = {"orm": "ORM", "prm": "PRM", "q": "Q-regression"}
SAMPLES, SHOWN = 16, (4, 16)
SEARCHES = {
    "Beam of 2, 4 candidates": {"method": "beam", "beam_width": 2, "candidates": 4},
    "MCTS, 4 candidates, 4 rollouts a step": {"method": "mcts", "candidates": 4},
}


def cell(made: Evaluation, selector: str, n: int) -> str:
    figure = next(
        f for f in made.figures if (f.problem_set, f.selector, f.n) == (None, selector, n)
    )
    return percent(*astuple(figure.accuracy))


def train(workspace: Path) -> dict[str, str]:
    """Each model's folder. All get the PPM's steps and rate, from its start or from itself."""
    models = {"PPM": "ppm-1"}
    for start, (objective, name) in product(("policy-1", "ppm-1"), NAMES.items()):
        made = stepmine.train(
            "reward",
            workspace=workspace,
            round=1,
            model=start,
            out=workspace / "models" / f"{objective}-{'1' if start == 'policy-1' else 'from-ppm'}",
            overrides=REWARD_TRAINING | {"objective": objective, "parameters": {}},
        )
        name += " from the PPM" * (start == "ppm-1")
        models[name] = made.folder
        print(name, made.record["examples"], made.record["validation"], flush=True)
    return models


def compare(setting: Setting, workspace: Path, models: dict, policy: Path, limit: int) -> None:
    def run(reward: str | None = None, **evaluate: object) -> Evaluation:
        changes = {"evaluate": evaluate, "reward": reward and {"model": reward, "cache_mb": 512}}
        job = setting.job(policy) | changes | {"run": {"limit": limit}}
        return stepmine.evaluate(job, workspace=workspace)

    pool = run(method="self_consistency", samples=SAMPLES)
    rows = [["Majority vote", *(cell(pool, "vote", n) for n in SHOWN), "", ""]]
    for name, folder in models.items():
        made = run(folder, method="best_of_n", samples_from=pool.run)
        own = made.result.selector
        others = "best:last", own.replace("best", "weighted")
        cells = [cell(made, own, n) for n in SHOWN] + [cell(made, s, SAMPLES) for s in others]
        rows.append([f"{name}, by {own.partition(':')[2]}", *cells])
    rows.append(["Any sample (pass@N)", *(cell(pool, "pass", n) for n in SHOWN), "", ""])
    print(f"{policy.name}: {pool.done} problems, one sample {cell(pool, 'pass', 1)}, ", end="")
    print(f"{pool.result.generated_tokens:,.0f} tokens for {SAMPLES}\n")
    headings = [f"N = {n}" for n in SHOWN] + [f"By last, {SAMPLES}", f"Weighted vote, {SAMPLES}"]
    print_table(["Chosen by", *headings], rows)

    searches = {"Greedy": run()} | {name: run("ppm-1", **keys) for name, keys in SEARCHES.items()}
    print_table(
        ["Search", "Tokens a problem", "Accuracy"],
        [
            [name, f"{made.result.generated_tokens:,.0f}", percent(*astuple(made.result.accuracy))]
            for name, made in searches.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/evolution"))
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--limit", type=int, default=300)
    args = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")

    setting = Setting.prepare(args.folder.absolute(), args.seed)
    workspace, _ = setting.evolve(rounds=1)
    models = train(workspace)
    for policy in (setting.start, workspace / "models/policy-1"):
        compare(setting, workspace, models, policy, args.limit)


if __name__ == "__main__":
    main()
