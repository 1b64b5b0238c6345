"""Recipes on the same trees, and search methods at equal generated tokens."""

import math
from bisect import bisect
from dataclasses import astuple
from itertools import count, product
from pathlib import Path
from statistics import fmean

import pyarrow.parquet as pq

import stepmine
from benchmarks.stories.setting import POLICY_TRAINING, REWARD_TRAINING, Setting
from benchmarks.tables import print_table
from stepmine.cli.terminal import percent
from stepmine.jobs.train import export_examples
from stepmine.store.workspace import Workspace
from stepmine.training.lineage import SPECS
from stepmine.training.metrics import wilson

_PILOT = 40
_GUIDED_PROBLEMS = 300
_STRATEGIES = ("adaptive", "paper")
_ONE_SAMPLE = {"strategy": "paper", "rollouts": 1, "candidates": 1}
_SOURCES = {
    "paper": ({"strategy": "paper"}, "sft"),
    "rejection sampling": (_ONE_SAMPLE | {"trees": 8}, "rejection_sampling"),
}
_BY_Q_ALONE = {"prefer_corroborated": False}
_RECIPES = {
    "defaults": ({}, {}),
    "answers and Q alone": (
        _BY_Q_ALONE | {"without_flags": ["disputed"]},
        _BY_Q_ALONE | {"without_flags": []},
    ),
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


def recipes(setting: Setting, evolved: Path) -> None:
    """Train on the first round's trees with the recipes' defaults, and without their evidence."""
    rows = []
    for name, (sft, ppm) in _RECIPES.items():
        data, models = evolved / "exports/round=1", evolved / "models"
        if sft or ppm:
            data = models = setting.folder / "recipes"
            for kind, recipe, settings, changes, start, out in (
                ("policy", "sft", POLICY_TRAINING, sft, setting.start, "policy-1"),
                ("reward", "ppm", REWARD_TRAINING, ppm, models / "policy-1", "ppm-1"),
            ):
                settings = settings | {"parameters": settings.get("parameters", {}) | changes}
                export_examples(SPECS[kind](**settings), Workspace.open(evolved), 1, data / recipe)
                stepmine.train(
                    kind, model=str(start), data=data / recipe, out=models / out, overrides=settings
                )
        sound, examples = setting.sound_rows(data / "sft")
        pairs = pq.read_metadata(data / "ppm/train.parquet").num_rows
        rows.append([name, f"{sound} of {examples}", pairs, *_tested(setting, models)])
    print_table(["Recipes", "Sound sft rows", "Pairs", "pass@1", "PPM on true pairs"], rows)


def _tested(setting: Setting, models: Path) -> list[str]:
    cells = [percent(*astuple(setting.pass_at_1(models / "policy-1"))), ""]
    if (models / "ppm-1").exists():
        found = setting.true_pair_accuracy(models / "ppm-1")
        cells[1] = percent(found.accuracy, found.low, found.high)
    return cells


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

    rows = []
    for name, workspace in workspaces.items():
        made, tested = (
            stepmine.status(workspace=workspace)[0],
            _tested(setting, workspace / "models"),
        )
        rows.append([name, f"{made.generated_tokens:,}", made.done, *tested])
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
