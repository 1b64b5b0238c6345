"""Search methods side by side, at equal generated tokens."""

import math
from bisect import bisect
from itertools import count, product
from pathlib import Path
from statistics import fmean

import stepmine
from benchmarks.stories.setting import POLICY_TRAINING, REWARD_TRAINING, Setting
from benchmarks.tables import print_table
from stepmine.cli.terminal import percent
from stepmine.training.metrics import wilson

_PILOT = 40
_GUIDED_PROBLEMS = 300
_STRATEGIES = ("adaptive", "paper")
_ONE_SAMPLE = {"strategy": "paper", "rollouts": 1, "candidates": 1}
_SOURCES = {
    "paper": ({"strategy": "paper"}, "sft"),
    "rejection sampling": (_ONE_SAMPLE | {"trees": 8}, "rejection_sampling"),
}
# Nodes are numbered in the order of sampling, and an answer is graded when it is first reached.
_COST_TO_SOLVE = """
WITH solved AS (
    SELECT round, problem_id, min(node_id) FILTER (verdict = 'correct') AS first FROM nodes
    GROUP BY ALL
)
SELECT sum(generated_tokens) FILTER (first IS NULL OR node_id <= first), first IS NOT NULL
FROM nodes JOIN solved USING (round, problem_id) WHERE round = $round GROUP BY problem_id, first
"""


def share(part: float, whole: int) -> str:
    return percent(part / whole, *wilson(part / whole, whole))


def data_sources(setting: Setting, evolved: Path) -> None:
    """Train on what each method makes of the starting policy, for the tokens of the first round."""
    budget = stepmine.status(workspace=evolved)[0].generated_tokens
    workspaces = {"adaptive": evolved}
    for name, (search, recipe) in _SOURCES.items():
        workspace = workspaces[name] = setting.workspace(name.split()[0], setting.training)
        job = setting.job(**search)
        made = stepmine.generate(job | {"run": {"limit": _PILOT}}, workspace=workspace)
        while made.generated_tokens < 0.99 * budget:  # More problems, until the tokens are spent.
            limit = math.ceil(budget * made.done / made.generated_tokens)
            made = stepmine.generate(job | {"run": {"limit": limit}}, workspace=workspace)
            if not made.this_call.done:
                break
        settings = POLICY_TRAINING | {"recipe": recipe}
        stepmine.train("policy", workspace=workspace, model=str(setting.start), overrides=settings)
        if recipe == "sft":
            stepmine.train("reward", workspace=workspace, overrides=REWARD_TRAINING)

    rows, greedy = [], setting.workspace("greedy", setting.held_out)
    for round_, (name, workspace) in enumerate(workspaces.items(), start=1):
        made, models = stepmine.status(workspace=workspace)[0], workspace / "models"
        job = setting.job(models / "policy-1", **_ONE_SAMPLE) | {"round": round_}
        tested = stepmine.generate(job, workspace=greedy, overrides={"policy.temperature": 0})
        row = [name, f"{made.generated_tokens:,}", made.done, share(tested.solved, tested.done), ""]
        if (models / "ppm-1").exists():
            found = setting.true_pair_accuracy(models / "ppm-1")
            row[-1] = percent(found.accuracy, found.low, found.high)
        rows.append(row)
    print_table(["Data", "Tokens", "Problems", "pass@1", "PPM on true pairs"], rows)


def guidance(setting: Setting, evolved: Path) -> None:
    """Search held-out stories with and without the first round's PPM, at the cheaper one's cost."""
    workspace, rows = setting.workspace("guided", setting.held_out[:_GUIDED_PROBLEMS]), []
    reward = {"model": str(evolved / "models/ppm-1"), "cache_mb": 512, "even_if_poor": True}
    rounds = count(1)
    for policy, strategy in product((evolved / "models/policy-1", setting.start), _STRATEGIES):
        job, arms = setting.job(policy, strategy=strategy, unsteered_rollouts=1), []
        for guide in (None, reward):
            changes = {"round": next(rounds), "reward": guide, "seed": 1}
            stepmine.generate(job | changes, workspace=workspace)
            with stepmine.connect(workspace=workspace) as connection:
                query = connection.sql(_COST_TO_SOLVE, params={"round": changes["round"]})
                arms.append(query.fetchall())
        tokens = min(fmean(cost for cost, _ in costs) for costs in arms)
        solved = [share(_solved_within(costs, tokens), len(costs)) for costs in arms]
        rows.append([policy.name, strategy, f"{tokens:.0f}", *solved])
    print_table(["Policy", "Search", "Tokens a problem", "Terminal-guided", "PPM-guided"], rows)


def _solved_within(costs: list[tuple[int, bool]], mean_tokens: float) -> int:
    """Stop each search at its first correct answer or at one cap, set to spend this much."""

    def spent(cap: int) -> float:
        return sum(min(cost, cap) for cost, _ in costs) / len(costs)

    cap = bisect(range(max(cost for cost, _ in costs) + 1), mean_tokens, key=spent) - 1
    return sum(hit and cost <= cap for cost, hit in costs)
