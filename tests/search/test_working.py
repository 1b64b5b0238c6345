"""Unused steps, disputes and corroboration, on solutions that a real sandbox runs."""

import pytest

from stepmine.formats import FORMATS
from stepmine.labeling.rows import done_rows
from stepmine.pipelines.tools import Tools
from stepmine.schemas.job import Job
from stepmine.schemas.records import Completion, Finish, Problem
from stepmine.search.corroboration import corroborated
from stepmine.search.generator import SOLVE, Generator
from stepmine.search.outputs import printed_values
from stepmine.search.tree import Tree
from stepmine.search.variants import changed_numbers, with_numbers
from stepmine.search.verifier import GoldVerifier
from tests.support.scripted import answer, last, step

in_loop = pytest.mark.asyncio(loop_scope="module")
QUESTION = "Each of 4 boxes holds 6 pens, and 20% more cost 2 coins. How many pens?"


class Dictated:
    async def sample(self, request):
        return [self.next]


def program(*codes, boxed="24"):
    return [*map(step, codes[:-1]), last(codes[-1]), answer(f"\\boxed{{{boxed}}}")]


def notebook(*cells, boxed="24"):
    texts = [*(f"```python\n{cell}\n```\n" for cell in cells), f"It is \\boxed{{{boxed}}}."]
    return [Completion(text, Finish.END) for text in texts]


async def rows(tools, *solutions, gold="24", format="rstar"):
    (sandbox, task), policy, tree = tools, Dictated(), Tree(QUESTION)
    job, format = Job(policy={"model": "dictated"}), FORMATS.find(format).create()
    generators = {"policy": Generator(policy, job.policy, {SOLVE: "{question}"}, format)}
    expander = Tools(format, task, generators, sandbox).expander(tree, job.search, 0)
    for solution in solutions:
        node = tree.root
        for policy.next in solution:
            (node,) = await expander.sample(node, 1)
            node = tree.nodes[node.duplicate_of or node.node_id]
        assert node.terminal, node
        tree.end_rollout(node, await GoldVerifier(task, Problem("", tree.question, (gold,)))(node))
    agreed = await corroborated([tree], sandbox)
    return done_rows("", Problem("", "", ()), tree, 0, corroborated=agreed)


async def flagged(flag, *arguments, **options):
    found = await rows(*arguments, **options)
    return [flag in row["flags"] for row in found["trajectories"]]


@in_loop
@pytest.mark.parametrize(
    ("codes", "is_unused"),
    [
        (["a = 4 + 6", "b = 4 * 6", "print(b)"], True),
        (["a = 4 + 6", "a = 4 * 6", "print(a)"], True),
        (["a = 4 * 6", "b = a - 2", "print(a)"], True),
        (["a = 4 + 6\nprint(a)", "print(4 * 6)"], True),  # The model cannot see that print.
        (["a = 4 * 6\nprint(a)", "print(a + 2)"], True),
        (["a = 4 * 6", "print(24)\nb = a * 2"], True),
        (["a = 4 * 6", "b = 2"], True),  # Nothing is printed.
        (["def f():\n    a = 4 + 6\n    return 4 * 6", "print(f())"], True),
        (["t = 0\nfor i in range(4):\n    t += i", "print(4 * 6)"], True),
        (["a = 4 * 6", "b = a + 2", "print(b - 2)"], True),
        (["a = 2 * 4 / 2", "print(a * 6)"], True),
        (["a = 4 * 6", "b = a + 2", "print(a)\nprint(b)"], True),
        (["a = 4 * 3", "b = a * 2", "print(a)\nprint(b)"], False),
        (["a = 4 * 100 * 6", "print(a / 100)"], False),  # A unit, and no number of the question.
        (["# Check how many\na = 4 + 6", "print(4 * 6)"], True),
        (["if __name__ == '__main__':\n    a = 4 + 6\n    print(4 * 6)"], True),
        (["a = 4 * 6", "b = a + 2", "print('a', a)\nprint(f'It is {b}')"], True),
        (["a = 4 * 3\nprint('Half: ' + str(a), round(a, 2))", "print(a * 2)"], False),
        (["from heapq import heapify\nh = [6 * 5, 4 * 6]\nheapify(h)", "print(h[0])"], False),
        (["print((30 + 2) - (6 + 2))"], False),
        (["a = 4 * 6\nprint(a)", "# Step 2: Substitute back to verify it\nb = a / 6"], False),
        (["price = 2\nshare = 3 / 4", "print(4 * 6)"], False),  # They only name what is given.
        (["a = 4 * 2", "b = 8 * 3", "print(b)"], False),  # Its value is typed in again.
        (["a = 4 * 2", "b = 4 * 2 * 3", "print(b)"], False),
        (["a = 4", "a *= 6", "print(a)"], False),
        (["a = 4 * 6", "b = a / 6\nassert b == 4", "print(a)"], False),
        (["a = 4 * 6\nprint(a)", "b = a / 6\nprint(b == 4)"], False),
        (["a = 4 * 6\nprint(a)", "# Check by dividing\nprint(a / 6)"], False),
        (["rows = []", "rows.append(4 * 6)", "print(sum(rows))"], False),
        (["rows = [0]", "rows[0] = 4 * 6", "print(rows[0])"], False),
        (["def f():\n    return k * 6", "k = 2 + 2", "print(f())"], False),
        (["a = 4 * 6\nif a > 99:\n    a = 0", "print(a)"], False),
        (["a = 4 * 6", "print(eval('a'))"], False),
        (
            ["import sympy\nx, y = sympy.symbols('x y')\nz = sympy.Symbol('z')", "print(4 * 6)"],
            False,
        ),
    ],
)
async def test_an_unused_step_calculates_what_the_answer_does_not_rest_on(tools, codes, is_unused):
    assert await flagged("unused_step", tools, program(*codes)) == [is_unused]


@in_loop
@pytest.mark.parametrize(
    ("cells", "is_unused"),
    [
        (["a = 4 + 6\nb = a * 2\na", "4 * 6"], False),
        (["a = 4 * 6\na", "a / 6"], False),
        (["a = 4 + 6\nmissing", "4 * 6"], False),
        (["a = 4 * 2", "a * 3"], False),
        (["a = 4 + 6", "4 * 6"], True),
        (["a = 4 + 6\n4 * 6"], True),
    ],
)
async def test_a_cell_that_explores_or_checks_is_no_fault(tools, cells, is_unused):
    assert await flagged("unused_step", tools, notebook(*cells), format="fenced") == [is_unused]


@in_loop
@pytest.mark.parametrize(
    ("printed", "is_disputed"),
    [("[-24, 24]", False), ("(22, 2, 24.0)", False), ("'24 pens in 4 boxes'", False),
     ("-24", True), ("[-24, 12]", True), ("'24/7'", True), ("124", True)],
)  # fmt: skip
async def test_an_answer_among_the_printed_values_is_no_dispute(tools, printed, is_disputed):
    (row,) = (await rows(tools, program(f"print({printed})")))["trajectories"]
    assert ("disputed" in row["flags"], "unprinted" in row["flags"]) == (is_disputed, is_disputed)


@in_loop
async def test_a_check_after_the_result_is_no_dispute(tools):
    solution = notebook("a = 4 * 6\na", "a - 24")
    assert await flagged("disputed", tools, solution, format="fenced") == [False]


@in_loop
async def test_a_wrong_answer_after_a_right_output_is_disputed(tools):
    solution = program("print(4 + 6)", "print(4 * 6)", boxed="10")
    assert await flagged("disputed", tools, solution) == [True]


@pytest.mark.parametrize(
    ("output", "values"),
    [
        ("[{x: 1/2, y: -3}]", ["1/2", "-3"]),
        ("Roots: [2*sqrt(3), 4]\n1,200", ["2*sqrt(3)", "4", "1,200"]),
        ("array([1., 2.])", ["1.", "2."]),
        ("np.float64(2.5)", ["2.5"]),
        ("Fraction(3, 4)", ["Fraction(3, 4)"]),
        ("He pays $1,250.50 for 3 days, or 40%.", ["1,250.50", "3", "40"]),
        ("The sum is 3 + 4*x", []),
        ("Answer is 5", ["5"]),
        ("x=24, y=3; 5cm for €7 at 66°", ["24", "3", "5", "7", "66"]),
        ("(" * 300, []),
    ],
)
def test_printed_values(output, values):
    assert list(printed_values(output)) == values


SOUND = program("a = 4 * 6", "print(a)")


@in_loop
@pytest.mark.parametrize(
    ("other", "agrees"),
    [
        (program("boxes = 4\npens = 6", "print('Of', boxes, 'boxes:', pens * boxes * 1.0)"), True),
        (program("print(sum(6 for _ in range(4)))"), True),
        (program("b = 20 + 4", "print(b)"), False),  # Right by coincidence.
        (program("# Multiply\ntotal = 4*6", "print(total)"), False),  # The same, renamed.
        (program("print(max(24, 4))"), False),
        (program("a = 4 * 6", "print(int(a) + 0)"), False),  # They share the step.
        (program("assert 4 % 2 == 0 == 6 % 2\nassert 4 < 5", "print(6 * 4)"), False),
    ],
)
async def test_corroboration_takes_an_independent_program_that_agrees(tools, other, agrees):
    assert await flagged("uncorroborated", tools, SOUND, other) == [not agrees] * 2


@in_loop
async def test_two_that_agree_leave_a_lucky_third_and_a_wrong_one_alone(tools):
    lucky, wrong = program("print(20 + 4)"), program("print(4 + 6)", boxed="10")
    found = await flagged("uncorroborated", tools, SOUND, lucky, program("print(6 * 4)"), wrong)
    assert found == [False, True, False, False]


@in_loop
@pytest.mark.parametrize(
    "results",
    [
        ("3 * 8", "23 + 1"),
        ("3 * 8 if 4 == 3 + 1 else None", "23 + 1 if 6 < 7 else None"),
        ("3 * 8 if 4 == 3 + 1 else 0", "23 + 1 if 6 < 7 else 0"),
    ],
)
async def test_programs_that_ignore_the_question_or_give_up_alike_show_nothing(tools, results):
    solutions = (program(f"print({each})") for each in results)
    assert await flagged("uncorroborated", tools, *solutions) == [True, True]


@in_loop
async def test_a_percentage_may_be_folded(tools):
    folded, spelt = notebook("6 * 1.2", boxed="7.2"), notebook("6 + 6 * 20 / 100", boxed="7.2")
    found = await flagged("uncorroborated", tools, folded, spelt, gold="7.2", format="fenced")
    assert found == [False, False]


def test_changed_numbers_keep_their_order_and_leave_indices_alone():
    variants = [changed_numbers("Take 1, 2, three, 3.5 and 1,200.", each) for each in range(3)]
    for changes in variants:
        assert list(changes) == [1, 2, 3, 3.5, 1200]
        assert 1 < changes[1] < changes[2] < changes[3] < 1200 < changes[1200]
        assert 3.5 < changes[3.5] < 4
    assert len({changes[2] - changes[1] for changes in variants}) == 3
    code = "round(rows[2] ** 2 * 2, 2)"
    assert with_numbers(code, {2: 5}) == "round(rows[2] ** 2 * 5, 2)"


@in_loop
async def test_no_pair_teaches_only_that_the_code_printed_nothing(tools):
    silent, shown = program("b = 4 + 2", "c = b", boxed="5"), program("print(4 - 6)", boxed="-2")
    pairs = (await rows(tools, SOUND, silent, shown))["pairs"]
    assert sorted((p["kind"], "4 + 2" in p["rejected"], p["contrast"]) for p in pairs) == [
        ("final", False, "substance"),
        ("final", True, "no_output"),
        ("step", False, "substance"),
        ("step", True, "no_output"),
    ]
