"""Pairs from trees built by hand."""

import pytest

from stepmine.labeling.pairs import final_pairs, step_pairs
from stepmine.labeling.rows import done_rows
from stepmine.schemas.records import Action, Problem, Status
from stepmine.search.tree import Node, Tree
from tests.support.scripted import add_leaf, add_step


def fork(**branches):
    """A tree whose root has a step for each name, over answers with the given verdicts."""
    tree = Tree("Take 1.")
    for name, verdicts in branches.items():
        child = add_step(tree, tree.root, f"{name} = 1", effect=[name])
        for verdict in verdicts.split():
            add_leaf(tree, child, *verdict.split("/"))
    return tree


def at_root(tree):
    pairs = [pair for pair in step_pairs(tree) if pair.chosen.depth == 1]
    return [(pair.chosen.text[0], pair.rejected.text[0]) for pair in pairs]


def test_the_two_best_steps_meet_the_two_worst():
    tree = fork(
        a="correct wrong",
        b="correct",
        c="correct correct wrong",
        d="wrong",
        e="wrong wrong",
        f="wrong",
    )
    assert at_root(tree) == [("b", "e"), ("b", "d"), ("c", "e"), ("c", "d")]


def test_equal_q_makes_no_pair():
    assert at_root(fork(a="correct wrong", b="correct wrong")) == []


@pytest.mark.parametrize("verdict", ["no_answer", "undecided", "timeout", "bad_gold"])
def test_only_a_wrong_answer_makes_a_rejected_example(verdict):
    tree = fork(a="correct", b=verdict)
    assert [*step_pairs(tree), *final_pairs(tree)] == []


def test_a_disputed_path_is_left_out_before_the_top_two_are_taken():
    tree = fork(
        a="correct/wrong", b="correct/wrong", c="correct wrong", d="wrong/correct", e="wrong"
    )
    assert at_root(tree) == [("c", "e")]
    assert {tree.path(pair.chosen)[0].text[0] for pair in final_pairs(tree)} == {"c"}


@pytest.mark.parametrize(
    ("chosen", "rejected", "effects", "contrast"),
    [
        ("x = 2 * 3", "x = 2 + 3", (["6"], ["5"]), "substance"),
        ("# Multiply\nx = 2 * 3", "# Times\nx = 2*3", (None, None), "wording"),
        ("# Step 1: Add 5", "# Step 2: Then put 5 on", ([], []), "wording"),
        ("# Add 5", "# Add 6", ([], []), "substance"),
        ("x = 2 * 3", "y = 3 + 3", (["6"], ["6"]), "same_effect"),
        ("x = 2 * 3\ny = x + 1", "x = 2 * 3", (["6", "7"], ["6"]), "also_correct"),
        ("x = f()", "x = g()", (None, None), "substance"),
    ],
)
def test_contrast(chosen, rejected, effects, contrast):
    tree = Tree("Take 1, 2 and 3.")
    add_leaf(tree, add_step(tree, tree.root, chosen, effects[0]), "correct")
    add_leaf(tree, add_step(tree, tree.root, rejected, effects[1]), "wrong")
    assert [pair.contrast for pair in step_pairs(tree)] == [contrast]


@pytest.mark.parametrize(
    ("code", "contrast"), [("y = x * 3", "also_correct"), ("y = 6", "substance")]
)
def test_a_step_is_cleared_when_the_next_works_out_a_correct_value(code, contrast):
    tree = Tree("Take 1 and 3.")
    add_leaf(tree, add_step(tree, tree.root, "y = (1 + 1) * 3", ["6"]), "correct")
    halfway = add_step(tree, tree.root, "x = 1 + 1", ["2"])
    add_leaf(tree, add_step(tree, halfway, code, ["6"]), "wrong")
    assert [pair.contrast for pair in step_pairs(tree)] == [contrast]


@pytest.mark.parametrize(
    ("question", "others", "contrast"),
    [
        ("Take 2 and 3.", ["5", "5"], "substance"),  # Rare, but from the question's numbers.
        ("Take 2.", ["5", "5"], "fluke"),
        ("Take 2.", [], "substance"),  # One sibling cannot outvote it.
        ("Take 2.", ["6"], "substance"),  # Half of its siblings back it.
        ("Take 2.", ["6", "7"], "fluke"),
        ("Take 2.", ["6", "6", "7", "7"], "substance"),  # Two do, and over a third.
        ("Take 2.", ["6", "6", "7", "7", "7", "7"], "fluke"),
    ],
)
def test_a_number_from_nowhere_needs_the_backing_of_siblings(question, others, contrast):
    tree = Tree(question)
    add_leaf(tree, add_step(tree, tree.root, "x = 2 * 3", ["6"]), "correct")
    add_leaf(tree, add_step(tree, tree.root, "x = 2 + 2", ["4"]), "wrong")
    for value in others:
        tree.add(tree.root, Node(Action.STEP, status=Status.DUPLICATE, effect=[value]))
    assert [pair.contrast for pair in (*step_pairs(tree), *final_pairs(tree))] == [contrast] * 2
    trajectories = done_rows("", Problem("", "", ()), tree, 0)["trajectories"]
    assert ["fluke" in row["flags"] for row in trajectories] == [contrast == "fluke", False]


def test_a_number_that_a_dissenting_sibling_also_uses_is_not_from_nowhere():
    tree = Tree("How many eggs are in 2 dozen?")
    add_leaf(tree, add_step(tree, tree.root, "x = 2 * 12", ["24"]), "correct")
    for code, value in [("x = 2 + 12", "14"), ("x = 2", "2"), ("y = 2", "2")]:
        add_leaf(tree, add_step(tree, tree.root, code, [value]), "wrong")
    assert {pair.contrast for pair in step_pairs(tree)} == {"substance"}


def test_rewordings_that_failed_later_do_not_crowd_out_a_true_error():
    tree = Tree("Take 2 and 3.")
    for code, value, verdict in [
        ("a = 2 * 3", "6", "correct"),
        ("b = 3 * 2", "6", "wrong"),
        ("c = 3 + 3", "6", "wrong"),
        ("d = 2 + 3", "5", "wrong"),
    ]:
        add_leaf(tree, add_step(tree, tree.root, code, [value]), verdict)
    assert at_root(tree) == [("a", "d"), ("a", "b")]
