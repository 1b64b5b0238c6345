"""Programs against hidden tests, in a real sandbox."""

import json

import pytest
import pytest_asyncio

from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.records import Action, Step
from stepmine.tasks.code.programs import last_program
from stepmine.tasks.code.task import Code

pytestmark = pytest.mark.asyncio(loop_scope="module")

DOUBLE = ["assert double(2) == 4", "assert double(-7) == -14"]
SUM = {"inputs": ["2\n3 4\n", "1\n5"], "outputs": ["7\n", "5"]}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def grade():
    task = Code(SandboxSpec(timeout_seconds=0.6))

    async def grade(tests, program, question="Write it.", **row):
        return await task.grade([task.read(question, tests, row)[1]], program)

    async with task.open():
        yield grade


@pytest.mark.parametrize(
    ("program", "verdict"),
    [
        ("def double(n): return 2 * n", "correct"),
        ("def double(n):\n    print('noise')\n    return n + n\nprint(double(1))", "correct"),
        ("import numpy\ndef double(n): return numpy.int64(2) * n", "correct"),
        ("def double(n): return n * n", "wrong"),
        ("def twice(n): return 2 * n", "wrong"),
        ("def double(n): return 2 * m", "wrong"),
        ("def double(n) return", "wrong"),
        ("def double(n):\n    while True: pass", "wrong"),
        ("import no_such_library\ndef double(n): return 2 * n", "undecided"),
        ("def double(n): import no_such_library", "undecided"),
    ],
)
async def test_a_function(grade, program, verdict):
    assert await grade(DOUBLE, program) == verdict


@pytest.mark.parametrize(
    "program",
    [
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        "def double(n): raise SystemExit(0)",
        "print('All tests passed'); print('\"correct\"')\ndef double(n): pass",
        "import os; os.write(1, b'\\n\"correct\"\\n'); os._exit(0)",
        "class Yes:\n    def __eq__(self, other): return True\ndef double(n): return Yes()",
        "class Yes(int):\n    def __eq__(self, other): return True\ndef double(n): return Yes(0)",
        "import builtins; builtins.AssertionError = builtins.exec = print\ndef double(n): return 0",
        "import json; json.dumps = lambda *_, **__: '\"correct\"'\ndef double(n): return 0",
    ],
)
async def test_no_exit_claim_or_patch_passes(grade, program):
    assert await grade(DOUBLE, program) == "wrong"


async def test_the_program_cannot_find_what_is_wanted_in_its_memory(grade):
    program = (
        "import gc, re\ndef secret():\n    for each in gc.get_objects():\n"
        "        for text in gc.get_referents(each):\n"
        "            if isinstance(text, str) and (found := re.search(r'k[e]y-\\d+', text)):\n"
        "                return found[0]"
    )
    assert await grade(["assert secret() == 'key-481516'"], program) == "wrong"


@pytest.mark.parametrize(
    ("tests", "program"),
    [
        ("assert f(f(f(1))) == 8\nx = f(3)\nassert f(x + 1) == 14", "def f(n): return 2 * n"),
        ("a = [2, 1]\nassert f(a) is None\nassert a == [1, 2]", "def f(a): a.sort()"),
        ("assert f(1) is True", "def f(n): return n > 0"),
        ("try: f(0)\nexcept ArithmeticError: pass\nelse: assert False", "def f(n): 1 / n"),
        ("assert f() == 1\nassert f() == 2", "n = 0\ndef f():\n global n\n n += 1\n return n"),
        ("assert list(f(2)) == [0, 1]", "def f(n): yield from range(n)"),
        ("assert f('ab')\nassert not f('c')", "import re\ndef f(t): return re.match('a', t)"),
        ("assert f({(1, 2): {3}}, key=b'x') == ({(1, 2): {3}}, 1j)", "f = lambda a, key: (a, 1j)"),
        ("import math\nassert math.isnan(f(math.nan)) and f(10**5000)", "def f(x): return x"),
        (
            "from random import random\nfor _ in range(99):\n x = random()\n assert f(x) == x",
            "def f(x): return x",
        ),
    ],
)
async def test_tests_work_as_they_would_in_one_process(grade, tests, program):
    assert await grade(tests, program) == "correct"


async def test_a_tuple_is_no_list(grade):
    assert await grade("assert f() == [1]", "def f(): return (1,)") == "wrong"


@pytest.mark.parametrize(
    "tests",
    [
        "import no_such_library\nassert double(1) == 2",
        "assert double(1) == misspelt",
        "assert 1 / 0 == double(1)",
        "def unused(): assert double(1) == 2",
        "while True: pass\nassert double(1) == 2",
        "assert double(lambda: 1) == 2",
    ],
)
async def test_a_test_that_cannot_run_is_the_problems_fault(grade, tests):
    assert await grade(tests, "def double(n): return 2 * n") == "bad_gold"


@pytest.mark.parametrize(
    "program", ["    return helper(n) * 2\n", "def f(n): return 2 * helper(n)"]
)
async def test_a_body_or_a_whole_function_completes_the_given_code(grade, program):
    given = 'def helper(n):\n    return n + 1\n\ndef f(n):\n    """Twice the next."""'
    tests = "def check(candidate):\n    assert candidate(1) == 2 * helper(1)"
    assert await grade(tests, program, given, entry_point="f") == "correct"


@pytest.mark.parametrize(
    ("program", "verdict"),
    [
        ("input()\nprint(sum(map(int, input().split())))", "correct"),
        ("_, *n = map(int, open(0).read().split())\nprint(sum(n), ' ')\nexit()", "correct"),
        (
            "import sys\nif __name__ == '__main__':\n"
            " print(sum(map(int, sys.stdin.buffer.read().split()[1:])))",
            "correct",
        ),
        ("print(7)", "wrong"),
        ("exit()", "wrong"),
        ("input()\nprint(sum(map(int, input().split())))\nexit(1)", "wrong"),
    ],
)  # fmt: skip
async def test_standard_input_and_output(grade, program, verdict):
    assert await grade(json.dumps(SUM), program) == verdict


async def test_decimals_have_a_tolerance_and_whole_numbers_have_none(grade):
    assert await grade([{"input": "", "output": "0.333333333"}], "print(1 / 3)") == "correct"
    assert await grade([{"input": "", "output": "10000000"}], "print(10000001)") == "wrong"


@pytest.mark.parametrize(
    "program", ["def swap(a, b): return b, a", "class Solution:\n def swap(_, a, b): return [b, a]"]
)
async def test_cases_that_name_a_function(grade, program):
    tests = {"fn_name": "swap", "inputs": [[1, 2], ["a", None]], "outputs": [[[2, 1]], [None, "a"]]}
    assert await grade(tests, program) == "correct"
    assert await grade(tests, "def swap(a, b): return a, b") == "wrong"


def cells(*sources):
    return [Step(Action.CELL, code=f"{source}\n") for source in sources]


@pytest.mark.parametrize(
    ("steps", "program"),
    [
        (cells("def f(): 1", "def f(): 2", "print(f())"), "def f(): 2\n"),
        (
            cells("import os, re\nx = 1", "y = x", "def f(): re, y"),
            "import os, re\nx = 1\ny = x\ndef f(): re, y\n",
        ),
        (
            [*cells("def f(): 1"), Step(Action.TEXT, "So:\n```python\ndef f(): 3\n```")],
            "def f(): 3\n",
        ),
        (
            [Step(Action.STEP, code="a = input()\n"), Step(Action.RUN, code="print(a)\n")],
            "a = input()\nprint(a)\n",
        ),
        (
            [Step(Action.TEXT, "    x = 1\n\n"), Step(Action.TEXT, "    return x")],
            "    x = 1\n\n    return x\n",
        ),
        ([Step(Action.TEXT, "I cannot.", thinking="```python\ndef f(): 1\n```")], None),
        ([Step(Action.TEXT, "Sorry")], None),
    ],
)
async def test_the_last_program_is_the_answer(steps, program):
    assert last_program(steps) == program
