"""Invariants of trees and rows, under both strategies, whatever the policy and grader do."""

import asyncio
import random
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from stepmine.formats.lines import Lines
from stepmine.formats.rstar import Rstar
from stepmine.labeling.rows import done_rows, unlabelled_trees
from stepmine.schemas.job import SearchSpec
from stepmine.schemas.records import Action, Grade, Problem, Status, Verdict
from stepmine.search.prefetch import Prefetcher
from stepmine.search.strategies import STRATEGIES
from stepmine.search.tree import Tree
from testbed.nodes import rstar_node

PROBLEM = Problem("id", "question", ("1",))
VERDICTS = [Verdict.CORRECT] * 4 + [Verdict.WRONG] * 4 + list(Verdict)

specs = st.builds(
    SearchSpec,
    strategy=st.sampled_from(["paper", "adaptive"]),
    rollouts=st.integers(1, 20),
    extra_rollouts=st.lists(st.integers(1, 6), max_size=2),
    candidates=st.integers(1, 6),
    max_depth=st.integers(1, 6),
    exploration=st.floats(0, 3),
    unsteered_rollouts=st.integers(1, 4),
    token_budget=st.sampled_from([1, 200, 10**6]),
)
trees = given(spec=specs, seed=st.integers(0, 2**32))
quick = settings(max_examples=250, derandomize=True, deadline=None)


class RandomSteps:
    def __init__(self, tree, spec, seed):
        self.tree, self.spec, self.rng = tree, spec, random.Random(seed)
        self.format, self.reward_model = Lines(), None  # No step can be ordered ahead.
        self.prefetcher = Prefetcher(tree, self.format, None, None)

    async def expand(self, node):
        if not node.sampled:
            await self.sample(node, self.spec.candidates)

    async def sample(self, parent, n, merge=False):
        if parent.depth >= self.spec.max_depth:
            return []
        return [self.tree.add(parent, self.candidate(parent)) for _ in range(n)]

    def written_ahead(self, node):
        return 0

    async def score(self, nodes):
        """There is no reward model."""

    def candidate(self, parent):
        value, name = str(self.rng.randrange(4)), f"v{len(self.tree.nodes)}"
        node = rstar_node(
            Action.STEP, f"{name} = {value} + 0\n", effect=[value + str(parent.depth)]
        )
        node.generated_tokens = 10
        if self.rng.random() < 0.35:
            node.action, node.terminal, node.answer = Action.ANSWER, True, name
            node.step = Rstar().read(node.action, node.text)
        twins = [c for c in parent.children if (c.effect, c.action) == (node.effect, node.action)]
        if self.rng.random() < 0.15:
            node.status, node.effect = Status.EXCEPTION, None
        elif twins and self.spec.strategy == "adaptive":
            node.status, node.duplicate_of = Status.DUPLICATE, twins[0].node_id
        return node


def judge(seed):
    async def verifier(leaf):
        rng = random.Random(f"{seed} {leaf.node_id}")
        verdict = rng.choice(VERDICTS)
        return Grade(verdict, rng.choice([verdict] * 6 + VERDICTS[3:5])) if leaf.terminal else None

    return verifier


def grow(spec, seed):
    tree, strategy = Tree(), STRATEGIES.find(spec.strategy).create()
    asyncio.run(strategy.search(tree, RandomSteps(tree, spec, seed), judge(seed)))
    return tree


@quick
@trees
def test_visits_and_rewards_add_up(spec, seed):
    tree = grow(spec, seed)
    assert tree.rollouts <= spec.rollouts + sum(spec.extra_rollouts)
    for node in tree.nodes:
        own = node.rollouts_ended if node.reward is not None else 0
        assert node.visits == own + sum(child.visits for child in node.children)
        assert node.reward_sum == own * (node.reward or 0) + sum(
            c.reward_sum for c in node.children
        )
        assert node.depth <= spec.max_depth
        assert node.unsteered_ended <= node.rollouts_ended
        if node.status is not Status.OK:
            assert (node.visits, node.sampled) == (0, 0)
        if node.duplicate_of is not None:
            twin = tree.nodes[node.duplicate_of]
            assert (twin.parent_id, twin.status) == (node.parent_id, Status.OK)
    if spec.strategy == "adaptive":
        assert 10 * (len(tree.nodes) - 2) < spec.token_budget


@quick
@trees
def test_rows_agree_with_each_other(spec, seed):
    rows = done_rows("run", PROBLEM, grow(spec, seed), 0)
    (outcome,), nodes = rows["outcomes"], rows["nodes"]
    through = defaultdict(list)
    for trajectory in rows["trajectories"]:
        assert trajectory["text"] == "".join(trajectory["steps"])
        assert trajectory["q_values"] == [nodes[i]["q"] for i in trajectory["node_ids"]]
        for node_id in [0, *trajectory["node_ids"]]:
            through[node_id].append(trajectory)

    def led_to(node_id, verdict, *, clean=False):
        paths = [each for each in through[node_id] if each["verdict"] == verdict]
        return [each for each in paths if not (clean and "disputed" in each["flags"])]

    for node in nodes:
        assert node["correct_leaves"] == len(led_to(node["node_id"], "correct"))
        assert node["wrong_leaves"] == len(led_to(node["node_id"], "wrong"))
    mixed = "medium" if led_to(0, "wrong") else "easy"
    assert outcome["difficulty"] == (mixed if led_to(0, "correct") else "hard")

    groups = defaultdict(list)
    for pair in rows["pairs"]:
        chosen, rejected = pair["chosen_id"], pair["rejected_id"]
        assert outcome["difficulty"] == "medium"
        assert pair["chosen"] != pair["rejected"]
        good = led_to(chosen, "correct", clean=True)
        bad = led_to(rejected, "wrong", clean=pair["kind"] == "step")
        assert good[0]["text"].startswith(pair["prefix"] + pair["chosen"])
        assert bad[0]["text"].startswith(pair["prefix"] + pair["rejected"])
        if pair["kind"] == "step":
            assert nodes[chosen]["parent_id"] == nodes[rejected]["parent_id"]
            assert (
                nodes[chosen]["q"] == pair["chosen_q"] > pair["rejected_q"] == nodes[rejected]["q"]
            )
        groups[pair["kind"], pair["prefix"]].append((chosen, rejected))
    for pairs in groups.values():
        assert len(set(pairs)) == len(pairs)
        assert all(len(set(side)) <= 2 for side in zip(*pairs, strict=True))


@quick
@trees
def test_stored_rows_are_enough_to_label_the_tree_again(spec, seed):
    rows = done_rows("run", PROBLEM, grow(spec, seed), 0)
    (tree,) = unlabelled_trees(Rstar(), "", rows["nodes"])

    async def relabel():
        for leaf in tree.forget_rewards():
            tree.end_rollout(leaf, await judge(seed)(leaf))

    asyncio.run(relabel())
    assert done_rows("run", PROBLEM, tree, 0) == rows
