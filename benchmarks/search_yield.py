"""Engine time and generated tokens per truthful pair, on the simulated policy.

Each search runs as a whole job against the simulated server, which counts an engine's work. Then
the ideas behind `adaptive` are added one at a time, on a part of the same problems.
"""

import argparse
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import stepmine
from benchmarks.ablations import STAGES
from benchmarks.tables import print_table
from testbed.rig import import_simulated
from testbed.simulation.engine import VLLM_7B, Work
from testbed.simulation.server import serving
from testbed.simulation.world import is_truthful, progress, split

SEARCH = {"rollouts": 16, "candidates": 8}
_SEARCHES = {
    "adaptive": {},
    "adaptive, no prefetch": {"prefetch": False},
    "paper": {"strategy": "paper"},
}
TUNING_SEED = 1
"""The only problems that the search was tuned on."""

_EXAMPLES_TOKENS = 740
"""What the examples of a few-shot prompt add to each request. They are always in the cache."""

_STEP_PAIRS = "SELECT problem_id, question, prefix, chosen, rejected FROM {} AND kind = 'step'"
_PPM = "ppm WHERE true"
_BY_Q_ALONE = (
    "pairs JOIN problems USING (problem_id) "
    "WHERE chosen_q - rejected_q >= 0.5 AND rejected_correct_leaves = 0"
)


@dataclass(frozen=True)
class Yield:
    problems: int
    tokens: int
    solved: int
    pairs: int
    truthful: int
    errors: int
    """Distinct wrong steps among the truthful pairs."""
    covered: int
    """Problems with a truthful pair."""
    sound_sft: float
    """The share of `sft` examples with no wrong step."""

    def row(self, name: str) -> list[str]:
        return [
            name,
            f"{self.tokens / self.problems:,.0f}",
            f"{self.solved:,}",
            f"{self.truthful:,} of {self.pairs:,} ({self.truthful / self.pairs:.1%})",
            f"{self.errors:,}",
            f"{self.covered:,}",
            f"{self.tokens / self.truthful:,.0f}",
            f"{self.sound_sft:.1%}",
        ]


HEADER = [
    "Search", "Tokens a problem", "Solved", "Truthful pairs", "Wrong steps in them",
    "Problems with one", "Tokens a truthful pair", "`sft` with no wrong step",
]  # fmt: skip


def measure(workspace: Path, pairs: str = _PPM, first: int | None = None) -> Yield:
    """Score a workspace, or its `first` problems in the order of their file."""
    part = f"problem_id IN (SELECT problem_id FROM problems ORDER BY row LIMIT {first or 10**9})"
    with stepmine.connect(workspace=workspace) as connection:
        problems, tokens, solved = connection.sql(
            "SELECT count(*), sum(generated_tokens), count_if(correct_leaves > 0) "
            f"FROM outcomes WHERE status = 'done' AND {part}"
        ).fetchall()[0]
        rows = connection.sql(f"{_STEP_PAIRS.format(pairs)} AND {part}").fetchall()
        sft = connection.sql(f"SELECT question || text FROM sft WHERE {part}").fetchall()
    truthful = [row for row in rows if is_truthful(*row[1:])]
    errors = {(problem, prefix, rejected) for problem, _, prefix, _, rejected in truthful}
    covered = {row[0] for row in truthful}
    sound = sum(progress(*split(text)).is_right for (text,) in sft) / len(sft)
    counts = map(len, (rows, truthful, errors, covered))
    return Yield(problems, tokens, solved, *counts, sound)


ENGINE_HEADER = [
    "Requests a problem", "Front end, ms a truthful pair", "GPU", "Engine",
    "Engine, on a GPU half as fast", "Engine, with a few-shot prompt",
]  # fmt: skip


def engine_cells(work: Work, found: Yield) -> list[str]:
    halved = replace(VLLM_7B, slots=VLLM_7B.slots // 2, prefill_token=2 * VLLM_7B.prefill_token)
    few_shot = replace(work, prompt_tokens=work.prompt_tokens + _EXAMPLES_TOKENS * work.requests)
    seconds = (
        *(work.front_end_seconds(VLLM_7B), work.gpu_seconds(VLLM_7B), work.engine_seconds(VLLM_7B)),
        *(work.engine_seconds(halved), few_shot.engine_seconds(VLLM_7B)),
    )
    return [
        f"{work.requests / found.problems:.1f}",
        *(f"{1000 * s / found.truthful:,.0f}" for s in seconds),
    ]


def cpu_seconds() -> float:
    """Of this process, and of all its descendants that have ended."""
    import resource

    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def plot(yields: dict[str, Yield], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, (cost, truth) = plt.subplots(1, 2, figsize=(10, 3), sharey=True, width_ratios=[2, 1])
    colours = ["#8a94a3"] + ["#8fb4dc"] * (len(yields) - 2) + ["#1f62a8"]
    panels = (
        (cost, "Generated tokens per truthful pair", "{:,.0f}", lambda y: y.tokens / y.truthful),
        (truth, "Truthful share of ppm step pairs", "{:.0%}", lambda y: y.truthful / y.pairs),
    )
    for axes, title, form, value in panels:
        bars = axes.barh(list(yields), [value(each) for each in yields.values()], color=colours)
        axes.bar_label(bars, fmt=form, padding=3)
        axes.set_title(title, loc="left", fontsize=11)
        axes.set_xticks([])
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    cost.invert_yaxis()
    problems = next(iter(yields.values())).problems
    figure.supxlabel(f"Simulated policy, {problems:,} problems", fontsize=9, color="#555555")
    figure.tight_layout()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1000)
    parser.add_argument("--ablation-problems", type=int, default=250)
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--plot", type=Path, default=Path("docs/search-yield.png"))
    args = parser.parse_args()
    if args.seed == TUNING_SEED:
        parser.error("the search was tuned on that seed; report on another")

    def search(folder: Path, problems: int, settings: dict) -> tuple[Path, Work]:
        workspace = import_simulated(folder, problems, args.seed)
        with serving() as server:
            job = {"policy": server.policy, "search": SEARCH | settings, "seed": args.seed}
            stepmine.generate(job, workspace=workspace)
            return workspace, server.work()

    with tempfile.TemporaryDirectory() as scratch:
        workspaces, yields, costs = {}, [], []
        for name, settings in _SEARCHES.items():
            before = cpu_seconds()
            workspaces[name], work = search(Path(scratch, name), args.problems, settings)
            cpu = (cpu_seconds() - before) / args.problems
            yields.append((found := measure(workspaces[name])).row(name))
            costs.append([name, *engine_cells(work, found), f"{cpu:.2f}"])
        yields.append(measure(workspaces["paper"], _BY_Q_ALONE).row("paper, `contrast` ignored"))
        print_table(HEADER, yields)
        print_table(["Search", *ENGINE_HEADER, "CPU-seconds a problem, with the simulator"], costs)

        part = min(args.problems, args.ablation_problems)
        yields = {"paper": measure(workspaces["paper"], first=part)}
        for index, (name, strategy) in enumerate(STAGES.items()):
            workspace, _ = search(Path(scratch, f"stage-{index}"), part, {"strategy": strategy})
            yields[name] = measure(workspace)
        yields["+ branch and confirm"] = measure(workspaces["adaptive, no prefetch"], first=part)
        yields["+ prefetch (adaptive)"] = measure(workspaces["adaptive"], first=part)
    print_table(HEADER, [each.row(name) for name, each in yields.items()])
    plot(yields, args.plot)


if __name__ == "__main__":
    main()
