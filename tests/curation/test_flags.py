import pytest

from stepmine.labeling.flags import FLAGS, flags, is_repetitive, prints_a_literal
from stepmine.schemas.records import Action, Status, Verdict
from stepmine.search.evidence import Evidence
from stepmine.search.tree import Node, Tree
from testbed.nodes import rstar_node
from tests.support.scripted import add_leaf, add_step


@pytest.mark.parametrize(
    "code",
    [
        "print(42)",
        "print('Yes')",
        "x = 6 * 7\nprint(-42)",
        "answer = 42\nfinal = answer\nprint(final)",
        "answer: int = 42\nprint(f'It is {answer:.2f}')",
        "a, b = 3, 4\nprint(a, b)",
        "answer = 42\nprint('It is ' + str(answer))",
        "answer = 42\nprint('It is {}'.format(round(answer, 2)))",
        "import sympy\nprint(sympy.Rational(3, 4))",
        "roots = [1, 2]\nprint(roots)",
        "def solve():\n    'By symmetry.'\n    return 42\nprint(solve())",
        "answer = 42\nprint(answer)\nprint('Done')",
        "x = 6 * 7\nx = 40\nprint(x)",
    ],
)
def test_a_typed_answer_is_a_literal(code):
    assert prints_a_literal(code)


@pytest.mark.parametrize(
    "code",
    [
        "print(6 * 7)",
        "x = 6\nx *= 7\nprint(x)",
        "x = 6 * 7\nprint('It is', x)",
        "x = 6 * 7\nprint(x)\nprint('Done')",
        "x = 6 * 7\nprint('It is ' + str(x))",
        "print(max(6, 7))",
        "print(6 > 7)",
        "n = 0\nfor i in range(9):\n    if i % 2:\n        n += 1\nprint(n)",
        "x = 5\nif x % 2:\n    print('odd')\nelse:\n    print('even')",
        "found = []\nsearch(found)\nprint(found)",
        "found = []\nalias = found\nalias.append(6 * 7)\nprint(found)",
        "def count():\n    global n\n    n += 1\nn = 0\ncount()\nprint(n)",
        "def solve():\n    x = 6 * 7\n    return x\nprint(solve())",
        "def f():\n    return 1\ndef f():\n    return 6 * 7\nprint(f())",
        "text = '{}'\nx = 6 * 7\nprint(text.format(x))",
        "x = 42",
        "print(",
        "print(" + "-" * 2000 + "x)",
    ],
)
def test_a_computed_answer_is_no_literal(code):
    assert not prints_a_literal(code)


def test_repetition():
    varied = [f"# Step {i}: add crate {i}\nx{i} = x{i - 1} + {i * 7}\n" for i in range(1, 12)]
    assert not is_repetitive(varied)
    assert is_repetitive([*varied, *(f"# Step {i}: check\nx = x\n" for i in (12, 13, 14))])
    assert is_repetitive(["# " + "and so we see that it is so " * 12])


def test_every_flag_can_be_raised_and_named_in_a_recipe():
    tree = Tree()
    node = tree.add(tree.root, Node(Action.CELL, error="NameError: name 'y' is not defined"))
    for value in "23":
        tree.add(node, Node(Action.STEP, status=Status.DUPLICATE, effect=[value]))
    for code in ["y = 8 * 9", "x = 5", "x = 5", "x = 5"]:
        node = add_step(tree, node, code, effect=[code])
    run = rstar_node(Action.RUN, "print(x)\n<end_of_code>\n<output>5<end_of_output>\n")
    leaf = add_leaf(tree, tree.add(node, run), "correct")
    assert flags(tree, leaf, Evidence(tree), ()) == list(FLAGS[1:])
    leaf.printed_verdict = Verdict.WRONG
    assert flags(tree, leaf, Evidence(tree), [leaf])[0] == FLAGS[0] == "disputed"
