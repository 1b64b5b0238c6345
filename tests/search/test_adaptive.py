"""What the adaptive search spends its tokens on."""

import pytest

from stepmine.labeling.pairs import step_pairs
from stepmine.search.corroboration import corroborated
from tests.support.scripted import ScriptedPolicy, last, solve, step

pytestmark = pytest.mark.asyncio(loop_scope="module")

RIGHT = [step("# Take 2 times 3\na = 2 * 3"), step("# The product\nb = 3 * 2")]


@pytest.fixture(params=[False, True], ids=["step by step", "prefetch"])
def prefetch(request):
    return request.param


@pytest.fixture
def search(prefetch):
    async def search(tools, script, gold="6", **spec):
        policy = ScriptedPolicy(script)
        return await solve(policy, tools, gold, answer="output", prefetch=prefetch, **spec)

    return search


def tokens(tree):
    return sum(node.generated_tokens for node in tree.nodes)


async def test_an_easy_problem_ends_early_with_two_distinct_trajectories(tools, search, prefetch):
    script = {"<code>": RIGHT, "a =": [last("print(a)")], "b =": [last("print(b)")]}
    tree = await search(tools, script)
    assert len({tree.text(leaf) for leaf in tree.leaves("correct")}) == 2
    assert tree.rollouts == (3 if prefetch else 4)  # Whole solutions are not merged.
    assert not list(step_pairs(tree))
    assert tokens(tree) < tokens(await search(tools, script, strategy="paper"))


async def test_branching_finds_an_error_that_no_unsteered_rollout_made(tools, search):
    script = {"<code>": [RIGHT[0]] * 6 + [step("a = 2 + 3")], "a =": [last("print(a)")]}
    tree = await search(tools, script)
    (pair,) = step_pairs(tree)
    assert ("2 * 3" in pair.chosen.text, "2 + 3" in pair.rejected.text) == (True, True)
    assert pair.contrast == "substance"
    assert [leaf.unsteered_ended for leaf in tree.leaves()] == [3, 0]


async def test_blame_moves_past_a_right_step_to_the_first_error(tools, search):
    # The second way to start is as right as the first, but its first continuation is wrong.
    script = {
        "<code>": [step("a = 2 * 3"), step("half = 3"), step("a = 2 * 3")],
        "a =": [last("print(a)"), last("print(a + 9)")],
        "half =": [last("print(half + 2)"), last("print(half * 2)")],
    }
    tree = await search(tools, script, unsteered_rollouts=3)
    blamed = {p.rejected.stdout for p in step_pairs(tree) if p.rejected.mean_reward == -1}
    assert blamed == {"15\n", "5\n"}


async def test_an_unsolved_problem_gets_more_candidates_and_the_extra_rollouts(tools, search):
    wrong = [last(f"print({n})") for n in range(10, 19)]
    script = {"<code>": [*wrong, last("print(6)")]}
    assert not (await search(tools, script, rollouts=4, candidates=2)).leaves("correct")
    tree = await search(tools, script, rollouts=4, candidates=2, extra_rollouts=[4, 4])
    assert tree.leaves("correct")
    assert tree.rollouts <= 12


async def test_the_token_budget_ends_the_search_and_punishes_no_step(tools, search):
    script = {"<code>": [step("a = 1")], "a =": [step("a = a + 1")]}
    tree = await search(tools, script, token_budget=45)
    assert tokens(tree) == 50
    assert (tree.rollouts, tree.root.visits) == (0, 0)


async def test_a_second_solution_is_sought_where_its_beginning_is_paid_for(tools, search):
    script = {
        "<code>": [RIGHT[0]] * 3 + [step("# Again\nc = 2 * 3"), RIGHT[1]],
        **{f"{name} =": [last(f"print({name})")] for name in "abc"},
    }
    tree = await search(tools, script, question="What is 2 times 3?")
    assert len(await corroborated([tree], tools[0])) == 2
    assert tree.rollouts == 4


async def test_a_solution_with_an_unused_step_does_not_end_the_search(tools, search):
    wrong = [last(f"print(2 + {n})") for n in range(5, 8)]
    script = {"<code>": [last("a = 2 + 9\nprint(2 * 3)"), *wrong, last("print(3 * 2)")]}
    tree = await search(tools, script, candidates=2)
    assert [leaf.code for leaf in tree.leaves("correct")][-1] == "print(3 * 2)\n"
