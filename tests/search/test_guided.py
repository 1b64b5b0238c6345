"""Search with a reward model, and with several trees."""

import pytest

from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import render
from stepmine.labeling.rows import done_rows
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem, Status, Verdict
from testbed.simulation.policy import SimulatedPolicy
from testbed.simulation.world import make_problems, progress, split
from tests.support.scripted import ScriptedPolicy, answer, grow, last, solve, step, tools_for

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Scorer:
    def __init__(self, rule):
        self.rule = rule
        self.texts = []

    async def score(self, request):
        self.texts += request.texts
        return list(map(self.rule, request.texts))


def oracle(text):
    return 0.8 if progress(*split(text)).is_right else -0.8


def three_ways():
    return ScriptedPolicy(
        {
            "How many?": [step("x = 1"), step("x = 2"), step("x = 3")],
            "x = ": [last("print(x)")],
            **{f"<output>{n}": [answer(f"\\boxed{{{n}}}")] for n in (1, 2, 3)},
        }
    )


async def test_paper_takes_the_highest_prior_first_and_counts_it_as_a_visit(tools):
    scorer = Scorer(lambda text: {"x = 3" in text: 0.5, "x = 2" in text: 0.25}.get(True, -0.5))
    settings = {"strategy": "paper", "rollouts": 2, "candidates": 3}
    tree = await solve(three_ways(), tools, "2", reward_model=scorer, **settings)
    assert [(child.visits, child.q) for child in tree.root.children] == [
        (0, -0.5),
        (1, (0.25 + 1) / 2),
        (1, (0.5 - 1) / 2),
    ]
    (outcome,) = done_rows("", Problem("", "", ()), tree, 0)["outcomes"]
    assert (outcome["pass_rate"], outcome["pass_samples"]) == (None, 0)  # Priors steer.


@pytest.mark.parametrize("strategy", ["paper", "adaptive"])
async def test_each_kept_step_is_scored_once_on_the_text_that_exports_hold(tools, strategy):
    problem, scorer = make_problems(6, seed=0)[5], Scorer(oracle)
    question, gold = problem["question"], problem["answer"]
    settings = {"strategy": strategy, "rollouts": 6, "candidates": 3}
    tree = await solve(SimulatedPolicy(), tools, gold, question, scorer, **settings)
    kept = [node for node in tree.nodes[1:] if node.status is Status.OK]
    assert sorted(scorer.texts) == sorted(
        render(Rstar.tuned_prompt, question, tree.text(n)) for n in kept
    )
    assert [node for node in tree.nodes if node.prior is not None] == kept


@pytest.mark.parametrize("strategy", ["paper", "adaptive"])
async def test_a_good_reward_model_solves_more_with_the_same_rollouts(tools, strategy):
    settings = {"strategy": strategy, "rollouts": 2, "candidates": 8, "unsteered_rollouts": 1}
    solved = {None: 0, oracle: 0}
    for seed, problem in enumerate(make_problems(40, seed=3)):
        for rule in solved:
            arguments = tools, problem["answer"], problem["question"], rule and Scorer(rule)
            tree = await solve(SimulatedPolicy(), *arguments, seed, **settings)
            solved[rule] += bool(tree.leaves(Verdict.CORRECT))
    assert solved[oracle] >= solved[None] + 5


async def test_the_survey_is_blind_to_priors(tools):
    problem = make_problems(6, seed=0)[5]
    arguments = SimulatedPolicy(), tools, problem["answer"], problem["question"]
    plain = await solve(*arguments, rollouts=3)
    guided = await solve(*arguments, Scorer(oracle), rollouts=3)
    ends = [[(t.text(n), n.unsteered_ended) for n in t.leaves()] for t in (plain, guided)]
    assert ends[0] == ends[1]


async def test_steps_beyond_the_reward_models_context_go_unscored(tools):
    def short(text):
        if "print" in text:
            raise PromptTooLong
        return 0.1

    tree = await solve(three_ways(), tools, "2", reward_model=Scorer(short), candidates=3)
    assert tree.leaves(Verdict.CORRECT)
    assert {node.depth for node in tree.nodes if node.prior is not None} == {1}


async def search_trees(tools, gold, **search):
    problem = make_problems(1, seed=0)[0]
    job = Job(policy={"model": "simulated"}, search={"candidates": 3} | search)
    own = tools_for(job, SimulatedPolicy(), tools)
    return await grow(job, own, problem["question"], gold or problem["answer"])


async def test_a_second_tree_has_its_own_seed_and_leaves_the_first_alone(tools):
    (alone,) = await search_trees(tools, None, rollouts=4)
    first, second = await search_trees(tools, None, rollouts=4, trees=2)
    texts = [[node.text for node in tree.nodes] for tree in (alone, first, second)]
    assert texts[0] == texts[1] != texts[2]
    rows = done_rows("", Problem("", "", ()), [first, second], 0)
    assert [row["tree"] for row in rows["nodes"]] == [0] * len(texts[1]) + [1] * len(texts[2])
    assert rows["outcomes"][0]["rollouts"] == first.rollouts + second.rollouts


async def test_only_the_last_tree_escalates_and_only_if_none_has_solved(tools):
    settings = {"strategy": "paper", "rollouts": 4, "trees": 2, "extra_rollouts": [2, 3]}
    assert [tree.rollouts for tree in await search_trees(tools, "0.5", **settings)] == [4, 9]
    assert [tree.rollouts for tree in await search_trees(tools, None, **settings)] == [4, 4]


async def test_a_per_step_model_is_given_steps_with_no_markers(tools):
    class Recorder:
        async def score(self, request):
            self.steps = request.steps
            return [0.0] * len(request.steps)

    settings = {"strategy": "paper", "rollouts": 1, "candidates": 1}
    await solve(three_ways(), tools, "1", reward_model=(model := Recorder()), **settings)
    assert model.steps == (("x = 1", "print(x)\n\nOutput: 1", "\\boxed{1}"),)
