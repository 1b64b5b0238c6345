"""When the adaptive search lets one step stand for another."""

import pytest

from stepmine.schemas.job import Job
from stepmine.search.tree import Tree
from tests.support.scripted import ScriptedPolicy, step, tools_for

pytestmark = pytest.mark.asyncio(loop_scope="module")

PREFIX = "apples = 5\npears = 5\nlazy = iter(range(9))"


async def are_merged(tools, first, second):
    policy = ScriptedPolicy({"<code>": [step(PREFIX)], "lazy = iter": [step(first), step(second)]})
    tree, job = Tree(), Job(policy={"model": "scripted"})
    expander = tools_for(job, policy, tools).expander(tree, job.search, seed=0)
    (parent,) = await expander.sample(tree.root, 1)
    kept, other = await expander.sample(parent, 2, merge=True)
    assert kept.status == "ok"
    assert other.status in ("ok", "duplicate")
    return other.duplicate_of == kept.node_id


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("# Add 3\ntotal = apples + 3", "# Put 3 more in\ntotal = 3 + apples"),
        ("total = apples + 3", "n = sum([apples, 3])"),
        ("total = apples + 3", "apples += 3"),
        ("print(apples)", "print(f'{pears}')"),
        ("# Step 2: Double the 5\nx = apples * 2", "# Step 3: Twice that\nx = apples * 2"),
        ("x = 8\n# Next, halve it", "y = 4 + 4\n# Next, halve it"),
    ],
)
async def test_steps_that_leave_the_same_state_are_merged(tools, first, second):
    assert await are_merged(tools, first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param("x = apples + 3", "x = apples - 3", id="value"),
        pytest.param("x = 10 // 2", "x = 10 / 2", id="type"),
        pytest.param("x = 8", "x = 8\nprint(x)", id="output"),
        pytest.param("w = 3\nh = 4", "h = 3\nw = 4", id="swapped names"),
        pytest.param("apples -= 2", "pears -= 2", id="another variable changed"),
        pytest.param("# We should add", "# We should subtract", id="comments only"),
        pytest.param("x = 8\n# Next, halve it", "x = 8\n# Next, double it", id="trailing plan"),
        pytest.param("# 7 are sold later\nx = 8", "# 9 are sold later\nx = 8", id="unused figure"),
        pytest.param("# Use sine\nimport math", "# Use cosine\nimport math", id="import only"),
        pytest.param(
            "# Area is x*x\nfrom sympy import symbols\nx = symbols('x')",
            "# Area is x+x\nfrom sympy import symbols\nx = symbols('x')",
            id="declaration only",
        ),
        pytest.param("x = 1", "next(lazy)\nx = 1", id="unseen change in place"),
        pytest.param("g = iter([1])", "g = iter([2])", id="no digest"),
    ],
)
async def test_steps_that_may_differ_are_kept_apart(tools, first, second):
    assert not await are_merged(tools, first, second)
