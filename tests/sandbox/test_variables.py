"""Digests are equal only for values that later code cannot tell apart."""

import asyncio

import pytest

from stepmine.sandbox import open_sandbox
from stepmine.schemas.records import Status
from tests.support.sandboxes import sandbox_spec

PLAIN = "import collections, decimal, math, random; from fractions import Fraction"
SYMPY = "import sympy as sp; x = sp.Symbol('x')"
NUMPY = "import numpy as np"

DISTINCT = {
    PLAIN: [
        *("1", "1.0", "True", "Fraction(1)", "decimal.Decimal(1)", "decimal.Decimal('1.0')"),
        *("1 + 0j", "'1'", "b'1'", "0.0", "-0.0", "0.1 + 0.2", "0.3", "None", "10**5000"),
        *("10**5000 + 1", "Fraction(1, 10**5000)", "decimal.Decimal(10**5000)"),
        *("[1]", "(1,)", "{1}", "frozenset({1})", "[1.0]", "[[1]]", "['a', 'b']", "[\"a','b\"]"),
        *("{1: 2, 3: 4}", "{3: 4, 1: 2}", "{0, 8}", "set([8, 0, 16])", "range(0)", "range(1, 1)"),
        *("[[]] * 2", "[[], []]", "collections.Counter({1: 2, 3: 4})", "collections.deque([1])"),
        *("collections.defaultdict(int)", "collections.defaultdict(list)", "math", "random"),
        *("math.floor", "math.ceil", "int", "lambda a: a + 1", "lambda a: a + 1.0"),
        *("lambda b: b + 1", "lambda a=1: a", "lambda a=2: a", "lambda: x", "lambda: y"),
        *("(lambda n: lambda: n)(1)", "(lambda n: lambda: n)(2)"),
    ],
    SYMPY: [
        *(
            "1",
            "sp.Integer(1)",
            "sp.Float(1)",
            "sp.Float(1, 30)",
            "sp.Rational(1, 3)",
            "x",
            "sp.pi",
        ),
        *("sp.Symbol('x', positive=True)", "sp.Symbol('y')", "sp.Dummy('x')", "x + x", "x**2"),
        *("sp.Add(x, x, evaluate=False)", "sp.Eq(x, 1)", "sp.Eq(1, x)", "sp.sin(x)", "sp.cos(x)"),
        *("sp.Matrix([1, 2])", "sp.Matrix([[1, 2]])", "sp.ImmutableMatrix([1, 2])"),
        *("sp.Function('f')", "sp.Function('f', real=True)", "[{x: sp.sqrt(2)}]"),
    ],
    NUMPY: [
        *("1.0", "np.float64(1)", "np.float32(1)", "np.array(1.0)", "np.ones(1)", "np.ones(4)"),
        *("np.ones((2, 2))", "np.zeros(1)", "np.zeros(1, int)", "np.arange(4).reshape(2, 2)"),
    ],
}


async def variables(sandbox, *steps):
    execution = await sandbox.run(steps)
    assert execution.status is Status.OK, execution.error
    return execution.variables


@pytest.mark.parametrize("setup", DISTINCT, ids=["plain", "sympy", "numpy"])
async def test_different_values_differ_and_names_do_not_matter(sandbox, setup):
    seen = {}
    for value in DISTINCT[setup]:
        digest = (await variables(sandbox, setup, f"v = {value}"))["v"]
        assert digest is not None, value
        assert seen.setdefault(digest, value) == value
        assert (await variables(sandbox, setup, f"\n\nu = 0; w = {value}"))["w"] == digest, value


async def test_digests_do_not_depend_on_the_route_or_the_server(sandbox, backend):
    step = "from math import sqrt\nv = [6 * 7, {'a', 'b'}]\ndef f(n): return n"
    pure = await variables(sandbox, step)
    assert pure.keys() == {"sqrt", "v", "f"}
    assert None not in pure.values()
    assert (await variables(sandbox, "v = [42, {'a', 'b'}]"))["v"] == pure["v"]
    for module in ("os", "sympy"):
        assert (await variables(sandbox, f"import {module}", step)).items() >= pure.items()
    symbolic = [SYMPY, "v = {sp.Dummy(), x, sp.sqrt(2)}"]
    # Bubblewrap is also tested where the process back end cannot start.
    async with open_sandbox(sandbox_spec("process" if backend == "docker" else backend)) as other:
        both = await asyncio.gather(variables(sandbox, *symbolic), variables(other, *symbolic))
    assert both[0] == both[1]


@pytest.mark.parametrize(
    "step",
    [
        "v = iter([1])",
        "v = float('nan')",
        "v = list(range(10**5))",
        "v = 'x' * 10**7",
        "v = 1 << 10**8",
        "v = []\nfor _ in range(100): v = (v, v)",
        "v = {None, 1}",
        "v = [1]; w = v",
        "w = [1]; v = {'inner': w}",
        "w = [1]; v = w.append",
        "class v: pass",
        "class C(int): pass\nv = C(1)",
        "def pair(n):\n return (lambda: n), (lambda: n)\nv, w = pair(1)",
        "import numpy; w = numpy.ones(3); v = w[:]",
        "import numpy; v = numpy.ones(10**6)",
    ],
)
async def test_a_value_in_doubt_has_no_digest(sandbox, step):
    found = await variables(sandbox, "sure = 1", step)
    assert found["v"] is None
    assert found["sure"] is not None


@pytest.mark.parametrize(
    ("setup", "change"),
    [
        (PLAIN, "random.random()"),
        (PLAIN, "decimal.getcontext().prec = 50"),
        ("import mpmath", "mpmath.mp.dps = 50"),
        (NUMPY, "np.random.seed(1)"),
        ("import sys", "sys.set_int_max_str_digits(5000)"),
    ],
)
async def test_state_that_no_variable_holds_changes_the_digests(sandbox, setup, change):
    assert await variables(sandbox, setup) != await variables(sandbox, setup, change)


@pytest.mark.parametrize(
    "step",
    [
        "open('file', 'w').close()",
        "globals()[1] = 1",
        "globals()['a b'] = 1",
        "import os, random; random.getrandbits = os._exit",
        "import random, time; random.getrandbits = time.sleep",
    ],
)
async def test_a_step_stands_when_its_state_cannot_be_described(sandbox, step):
    execution = await sandbox.run([f"{step}\nprint('fine')"])
    assert (execution.status, execution.stdout, execution.variables) == (Status.OK, "fine\n", None)


async def test_a_star_import_leaves_nothing_in_doubt(sandbox):
    found = await variables(sandbox, "from math import e; from sympy import *")
    assert [name for name, digest in found.items() if digest is None] == []
