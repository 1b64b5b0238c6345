"""Expanding a node: what is kept, what is dropped, and what the text looks like."""

import pytest

from stepmine.schemas.errors import PromptTooLong, SandboxUnavailable
from stepmine.schemas.records import Completion, Finish
from tests.support.scripted import ScriptedPolicy, answer, last, solve, step

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROLLS = {
    "<code>": [step("# Step 1: Count the rolls baked\nbaked = 6 * 12")],
    "baked =": [last("# Now print the final answer\nprint(baked - 50)")],
    "<output>": [answer(r"There are \boxed{22} rolls left.")],
}
CODE = (
    "<code>\n# Step 1: Count the rolls baked\nbaked = 6 * 12\n<end_of_step>\n"
    "# Now print the final answer\nprint(baked - 50)\n<end_of_code>\n<output>22<end_of_output>\n"
)


@pytest.mark.parametrize("strategy", ["paper", "adaptive"])
@pytest.mark.parametrize(
    ("mode", "ending"),
    [("model", r"<answer>There are \boxed{22} rolls left.<end_of_answer>"), ("output", "")],
)
async def test_a_trajectory_has_the_published_form(tools, strategy, mode, ending):
    tree = await solve(ScriptedPolicy(ROLLS), tools, "22", strategy=strategy, answer=mode)
    (leaf,) = tree.leaves()
    assert tree.text(leaf) == CODE + ending
    assert (leaf.answer, leaf.printed, leaf.verdict) == ("22", "22", "correct")


async def test_every_candidate_is_stored_with_its_reason(tools):
    candidates = [
        last("print('no error here')"),
        last("print('no error here')"),
        step("x = ("),
        step("1 / 0"),
        Completion("x = 1", Finish.LENGTH),
        Completion("x = 1", Finish.END),
        step("x = 1\n<answer>1"),
        last("print('1<end_of_' + 'output>')"),
    ]
    policy = ScriptedPolicy({"<code>": candidates})
    tree = await solve(policy, tools, "1", strategy="paper", rollouts=1, answer="output")
    assert [node.status for node in tree.nodes[1:]] == [
        "ok", "duplicate", "syntax_error", "exception", "truncated", "malformed", "malformed",
        "malformed",
    ]  # fmt: skip
    assert tree.nodes[2].duplicate_of == 1
    assert "ZeroDivisionError" in tree.nodes[4].error


async def test_output_is_the_whole_block_and_a_second_block_starts_afresh(tools):
    script = {
        "<code>": [step("a = 2\nprint('working')")],
        "a = 2": [last("print(a)")],
        "working\n2<end": [last("<code>\nprint(a * 21)")],
        "<output>42": [answer(r"\boxed{42}")],
    }
    tree = await solve(ScriptedPolicy(script), tools, "42", strategy="paper", candidates=1)
    (leaf,) = tree.leaves()
    assert tree.text(leaf).split("<end_of_code>\n")[1:] == [
        "<output>working\n2<end_of_output>\n<code>\nprint(a * 21)\n",
        "<output>42<end_of_output>\n<answer>\\boxed{42}<end_of_answer>",
    ]
    assert (tree.nodes[2].printed, leaf.printed) == ("2", "42")


async def test_an_answer_that_is_not_what_the_code_printed_is_disputed(tools):
    script = {"<code>": [last("print(21)")], "<output>": [answer(r"\boxed{22}")]}
    (leaf,) = (await solve(ScriptedPolicy(script), tools, "22")).leaves()
    assert (leaf.verdict, leaf.printed_verdict, leaf.disputed) == ("correct", "wrong", True)


@pytest.mark.parametrize("strategy", ["paper", "adaptive"])
async def test_the_depth_limit_is_a_dead_end(tools, strategy):
    policy = ScriptedPolicy({"<code>": [step("x = 1")]})
    tree = await solve(policy, tools, "1", strategy=strategy, max_depth=3, rollouts=2)
    assert max(node.depth for node in tree.nodes) == 3
    assert (tree.root.q, tree.leaves()) == (-1, [])


async def test_a_full_context_is_a_dead_end_unless_the_question_itself_is_too_long(tools):
    class Cramped(ScriptedPolicy):
        async def sample(self, request):
            if self.too_long in request.prompt:
                raise PromptTooLong("too long")
            return await super().sample(request)

    policy = Cramped(ROLLS)
    policy.too_long = "baked"
    tree = await solve(policy, tools, "22", strategy="paper", candidates=1)
    assert [node.status for node in tree.nodes] == ["ok", "ok", "truncated"]
    policy.too_long = "How many?"
    with pytest.raises(PromptTooLong):
        await solve(policy, tools, "22")


@pytest.mark.parametrize("strategy", ["paper", "adaptive"])
async def test_a_broken_sandbox_never_becomes_a_reward(tools, strategy):
    class Broken:
        async def run(self, steps):
            raise SandboxUnavailable("gone")

    with pytest.raises(SandboxUnavailable):
        await solve(ScriptedPolicy(ROLLS), (Broken(), tools[1]), "22", strategy=strategy)


async def test_a_program_runs_once_however_it_is_worded(tools):
    programs = []

    class Counting:
        async def run(self, steps):
            programs.append(steps)
            return await tools[0].run(steps)

    script = {
        "<code>": [step("# One way\nx = 2"), step("# Another\nx  =  2"), step("# Only a thought")],
        "thought": [step("x = 2")],
        "2\n<end": [last("print(x)")],
    }
    counted = (Counting(), tools[1])
    tree = await solve(ScriptedPolicy(script), counted, "2", strategy="paper", answer="output")
    assert len(tree.leaves()) == 3
    assert len(programs) == 2


async def test_each_request_has_a_seed_of_its_own_and_its_trees_affinity(tools):
    first, again = ScriptedPolicy(ROLLS), ScriptedPolicy(ROLLS)
    await solve(first, tools, "22")
    await solve(again, tools, "another gold")
    seeds = [request.seed for request in first.requests]
    assert len(set(seeds)) == len(seeds) > 3
    assert first.requests[:3] == again.requests[:3]
    assert len({request.affinity for request in first.requests}) == 1
