"""Selection and backup, against a tree worked by hand."""

import pytest

from stepmine.schemas.job import SearchSpec
from stepmine.schemas.records import Action, Grade, Verdict
from stepmine.search.strategies.paper import Paper
from stepmine.search.tree import Node, Tree
from stepmine.search.uct import score, select_child
from tests.support.scripted import add_leaf, add_step


async def search(shape, verdicts, **limits):
    """Search a tree of the given shape. Returns its nodes by name, and where each rollout ended."""
    tree, ends = Tree(), []

    class Expander:
        spec = SearchSpec(**limits)

        async def expand(self, node):
            for name in shape.get(node.text, ())[node.sampled :]:
                tree.add(node, Node(Action.STEP, name, terminal=name in verdicts))

    async def verifier(leaf):
        ends.append(leaf.text)
        return Grade(verdicts[leaf.text]) if leaf.terminal else None

    await Paper().search(tree, Expander(), verifier)
    return {node.text: node for node in tree.nodes}, ends


async def test_nine_rollouts_worked_by_hand():
    # With c = 2, a step scores q + 2 * sqrt(ln N_parent / N):
    #   1, 2  A and B are unvisited                                      a1 (+1), b1 (-1)
    #   3     A 1 + 1.665 = 2.665     B -1 + 1.665 = 0.665               a2 (-1), unvisited
    #   4     A 0 + 1.482 = 1.482     B -1 + 2.096 = 1.096               a1 2.665 > a2 0.665
    #   5     A .333 + 1.360 = 1.693  B -1 + 2.355 = 1.355               a1 2.482 > a2 1.096
    #   6     A .5 + 1.269 = 1.769    B -1 + 2.537 = 1.537               a1 2.360 > a2 1.355
    #   7     A .6 + 1.197 = 1.797    B -1 + 2.677 = 1.677               a1 2.269 > a2 1.537
    #   8     A .667 + 1.139 = 1.806  B -1 + 2.790 = 1.790               a1 2.197 > a2 1.677
    #   9     A .714 + 1.090 = 1.804  B -1 + 2.884 = 1.884               b2, a dead end (-1)
    nodes, ends = await search(
        {"": ["A", "B"], "A": ["a1", "a2"], "B": ["b1", "b2"]},
        {"a1": Verdict.CORRECT, "a2": Verdict.WRONG, "b1": Verdict.WRONG},
        rollouts=9,
    )
    assert ends == ["a1", "b1", "a2", "a1", "a1", "a1", "a1", "a1", "b2"]
    assert {name: (node.visits, node.reward_sum) for name, node in nodes.items()} == {
        "": (9, 3),
        "A": (7, 5),
        "a1": (6, 6),
        "a2": (1, -1),
        "B": (2, -2),
        "b1": (1, -1),
        "b2": (1, -1),
    }
    assert nodes["A"].q == pytest.approx(5 / 7)
    assert score(nodes[""], nodes["B"], 2.0) == pytest.approx(1.0963, abs=1e-4)
    assert {name for name, node in nodes.items() if node.unsteered_ended} == {"a1", "b1"}


@pytest.mark.parametrize("verdict", [Verdict.UNDECIDED, Verdict.TIMEOUT, Verdict.BAD_GOLD])
async def test_an_ungraded_answer_gives_no_reward_and_is_not_chosen_again(verdict):
    nodes, ends = await search(
        {"": ["A", "B"], "A": ["a"], "B": ["b"]}, {"a": verdict, "b": Verdict.WRONG}, rollouts=4
    )
    assert ends == ["a", "b", "b", "b"]
    assert (nodes["A"].visits, nodes["A"].q, nodes[""].visits) == (0, None, 3)


async def test_search_ends_when_every_answer_is_ungraded():
    _, ends = await search({"": ["a"]}, {"a": Verdict.UNDECIDED}, rollouts=5, extra_rollouts=[5])
    assert ends == ["a"]


async def test_no_answer_costs_as_much_as_a_wrong_one():
    nodes, _ = await search({"": ["a"]}, {"a": Verdict.NO_ANSWER}, rollouts=2)
    assert nodes["a"].reward_sum == -2


@pytest.mark.parametrize(("correct", "rollouts"), [("a", 2), ("c", 5), ("g", 9), (None, 9)])
async def test_extra_budgets_open_in_turn_while_unsolved(correct, rollouts):
    verdicts = {name: Verdict.CORRECT if name == correct else Verdict.WRONG for name in "abcdefg"}
    _, ends = await search({"": list(verdicts)}, verdicts, rollouts=2, extra_rollouts=[3, 4])
    assert len(ends) == rollouts


def test_a_prior_orders_unvisited_children_and_counts_as_one_visit():
    tree = Tree()
    low, high = add_step(tree, tree.root, "low"), add_step(tree, tree.root, "high")
    low.prior, high.prior = -0.5, 0.5
    assert select_child(tree.root, 2.0) is high
    add_leaf(tree, high, "wrong", rollouts=2)
    assert (high.q, high.mean_reward) == (-0.5, -1)
    assert select_child(tree.root, 2.0) is low
