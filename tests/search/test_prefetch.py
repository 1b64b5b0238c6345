"""Ordering samples ahead saves requests, and changes no count but that of tokens."""

import asyncio
import random
from dataclasses import replace

import pytest

from stepmine.formats.markers import END_OF_STEP
from stepmine.schemas.errors import PolicyUnavailable
from stepmine.schemas.records import Completion, Finish
from testbed.simulation.policy import complete
from testbed.simulation.world import make_problems
from tests.support.scripted import ScriptedPolicy, last, solve, step

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROBLEMS = make_problems(8, seed=3)


class Unsteady:
    """The simulated policy, whose replies overtake each other."""

    def __init__(self, seed=0, fails_at=None):
        self.rng, self.fails_at = random.Random(seed), fails_at
        self.requests = self.tokens = self.waiting = self.most_waiting = 0

    async def sample(self, request):
        self.requests += 1
        if self.requests == self.fails_at:
            raise PolicyUnavailable("It is down.")
        self.waiting += 1
        self.most_waiting = max(self.most_waiting, self.waiting)
        try:
            await asyncio.sleep(self.rng.choice([0, 0, 0.005]))
        finally:
            self.waiting -= 1
        completions = complete(request)
        self.tokens += sum(each.generated_tokens for each in completions)
        return completions


async def grow(tools, policy, problems=PROBLEMS, **search):
    return [await solve(policy, tools, p["answer"], p["question"], **search) for p in problems]


def facts(trees):
    return [
        (node.parent_id, node.text, node.status, node.visits, node.generated_tokens)
        for tree in trees
        for node in tree.nodes
    ]


def joined(*steps):
    text = f"{END_OF_STEP}\n".join(each.text for each in steps)
    return replace(steps[-1], text=text, generated_tokens=10 * len(steps))


async def test_trees_do_not_depend_on_timing_and_count_every_token(tools):
    policies = Unsteady(1), Unsteady(2)
    first, second = [await grow(tools, policy) for policy in policies]
    assert facts(first) == facts(second)
    assert policies[0].most_waiting > 1
    assert sum(tree.generated_tokens for tree in first) == policies[0].tokens
    assert all(node.generated_tokens >= 0 for tree in first for node in tree.nodes)


async def test_it_takes_half_the_requests_or_fewer(tools):
    ahead, one_by_one = Unsteady(), Unsteady()
    problems = make_problems(24, seed=3)
    await grow(tools, ahead, problems, rollouts=16, candidates=8)
    await grow(tools, one_by_one, problems, rollouts=16, candidates=8, prefetch=False)
    assert 2 * ahead.requests <= one_by_one.requests
    assert one_by_one.most_waiting == 1


async def test_a_whole_solution_is_one_request_and_a_node_for_each_step(tools):
    policy = ScriptedPolicy(
        {"<code>": [joined(step("a = 2"), step("b = 3"), last("print(a * b)"))]}
    )
    tree = await solve(policy, tools, "6", answer="output", rollouts=1, candidates=1)
    assert [node.code.strip() for node in tree.nodes[1:]] == ["a = 2", "b = 3", "print(a * b)"]
    assert (len(policy.requests), tree.generated_tokens) == (1, 30)


async def test_steps_after_one_that_fails_cost_tokens_and_are_in_no_tree(tools):
    script = {
        "<code>": [joined(step("a = 2"), step("b = 1 / 0"), last("print('unseen')"))],
        "a = 2": [last("print(a * 3)")],
    }
    tree = await solve(ScriptedPolicy(script), tools, "6", "2 by 3?", answer="output", rollouts=1)
    assert tree.leaves("correct")
    assert not any("unseen" in node.text for node in tree.nodes)
    assert tree.generated_tokens >= 40


async def test_a_step_that_the_request_had_no_room_for_is_asked_for_again(tools):
    cut = Completion("print(a +", Finish.LENGTH)
    script = {"<code>": [joined(step("a = 2"), cut)], "a = 2": [last("print(a * 3)")]}
    tree = await solve(
        ScriptedPolicy(script), tools, "6", answer="output", rollouts=1, candidates=1
    )
    assert [node.status for node in tree.nodes[1:]] == ["ok", "ok"]


async def test_one_step_of_several_is_still_held_to_max_step_tokens(tools):
    long = replace(joined(step("a = 2" + " " * 900), last("print(6)")), generated_tokens=200)
    tree = await solve(ScriptedPolicy({"<code>": [long]}), tools, "6", rollouts=1, candidates=1)
    assert [node.status for node in tree.nodes[1:]] == ["truncated"]


@pytest.mark.parametrize("request_number", [1, 7, 16, 25])
async def test_a_failed_request_ends_the_search_and_leaves_none_waiting(tools, request_number):
    policy = Unsteady(fails_at=request_number)
    with pytest.raises(PolicyUnavailable):
        await grow(tools, policy)
    assert policy.waiting == 0
