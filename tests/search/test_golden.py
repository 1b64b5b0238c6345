"""Whole trees, pinned. To accept a deliberate change, run with STEPMINE_WRITE_GOLDEN=1."""

import os
from pathlib import Path

import pytest

from stepmine.labeling.pairs import final_pairs, step_pairs
from testbed.simulation.policy import SimulatedPolicy
from testbed.simulation.world import make_problems
from tests.support.scripted import solve

pytestmark = pytest.mark.asyncio(loop_scope="module")


def outline(tree):
    def lines(node):
        facts = (
            f"{node.node_id} {node.status} {node.reward_sum:+g}/{node.visits} {node.verdict or '-'}"
        )
        yield f"{'  ' * node.depth}{facts} {node.text!r}"
        for child in tree.nodes:
            if child.parent_id == node.node_id:
                yield from lines(child)

    pairs = [
        f"{pair.kind} {pair.chosen.node_id} > {pair.rejected.node_id} {pair.contrast}"
        for pair in (*step_pairs(tree), *final_pairs(tree))
    ]
    return "\n".join([*lines(tree.root), *pairs, ""])


@pytest.mark.parametrize(
    ("name", "search"),
    [("paper", {"strategy": "paper"}), ("adaptive", {"prefetch": False}), ("prefetch", {})],
)
async def test_golden_tree(tools, name, search):
    problem = make_problems(6, seed=0)[5]
    tree = await solve(
        SimulatedPolicy(),
        tools,
        problem["answer"],
        problem["question"],
        rollouts=6,
        candidates=3,
        **search,
    )
    golden = Path(__file__).with_name(f"golden_{name}.txt")
    if os.environ.get("STEPMINE_WRITE_GOLDEN"):
        golden.write_text(outline(tree))
    assert outline(tree) == golden.read_text()
