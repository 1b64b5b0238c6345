"""Sampling, beam search and deep thinking, on trees that are small enough to follow by hand."""

import random
from statistics import fmean

import pytest

from stepmine.evaluation.methods import METHODS
from stepmine.labeling.relabel import labelled_rows
from stepmine.runs.kinds.evaluate import Evaluate
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.job import Job
from stepmine.schemas.records import Action, Problem, Selection
from stepmine.search.scoring import AGGREGATIONS, solution_score
from stepmine.search.tree import Node, Tree
from tests.support.scripted import ScriptedPolicy, add_step, last, step, tools_for

pytestmark = pytest.mark.asyncio(loop_scope="module")

# The likeliest first step scores best, and only the second leads to a well-scored end.
SCRIPT = {
    "<code>": [step("x = 1"), step("x = 2"), step("x = 3"), step("x = 1")],
    "x = 1": [last("print(x + 10)")],
    "x = 2": [last("print(x + 20)")],
    "x = 3": [last("print(1 / 0)")],
}
CHANCES = {"x = 1": 0.9, "x = 2": 0.6, "x = 3": 0.2, "x + 10": 0.5, "x + 20": 0.7}


class Scorer:
    def __init__(self, too_long="never"):
        self.too_long = too_long

    async def score(self, request):
        if any(self.too_long in text for text in request.texts):
            raise PromptTooLong("Too long.")
        return [
            2 * next(p for key, p in CHANCES.items() if key in steps[-1]) - 1
            for steps in request.steps
        ]


async def run(tools, method, n, aggregation="last", scorer=None, **evaluate):
    search = {"answer": "output", "candidates": 4}
    job = Job(policy={"model": "m"}, search=search, evaluate={"candidates": 4} | evaluate)
    aggregations = (aggregation, *(each for each in AGGREGATIONS if each != aggregation))
    selection = Selection(method, n, f"best:{aggregation}", aggregations)
    own = tools_for(job, ScriptedPolicy(SCRIPT), tools, scorer or Scorer())
    rows = await Evaluate("r", job, selection).process(Problem("p", "How many?", ("22",)), own)
    return {row["selector"]: row["answer"] for row in rows["choices"]}, rows


async def test_the_aggregations():
    tree = Tree()
    node = tree.root
    for chance in (0.9, 0.4, 0.8):
        node = add_step(tree, node, "x = 1")
        node.prior = 2 * chance - 1
    scores = {name: solution_score(tree, node, name) for name in AGGREGATIONS}
    assert scores == pytest.approx({"product": 0.288, "min": 0.4, "last": 0.8, "mean": 0.7})


async def test_every_selector_chooses_from_the_same_samples(tools):
    chosen, rows = await run(tools, "best_of_n", 4)
    assert chosen == {
        "vote": "11",
        "best:product": "11",  # 0.45 against 0.42.
        "best:min": "22",  # 0.5 against 0.6.
        "best:last": "22",  # 0.5 against 0.7.
        "best:mean": "11",  # 0.7 against 0.65.
        **{f"weighted:{name}": "11" for name in AGGREGATIONS},  # It was sampled twice.
    }
    assert [(row["votes"], row["confidence"]) for row in rows["ballots"]] == [(2, 0.5), (1, 0.25)]
    curves = {(row["selector"], row["n"]): row for row in rows["curves"]}
    # The sample that crashed is one of the four, and eight steps of 10 tokens were written.
    assert [curves["best:last", n]["accuracy"] for n in (1, 2, 4)] == pytest.approx([0.25, 0.5, 1])
    assert [curves["vote", n]["accuracy"] for n in (1, 4)] == pytest.approx([1 / 4, 0])
    assert [curves["pass", n]["generated_tokens"] for n in (1, 2, 4)] == [20, 40, 80]
    assert (rows["outcomes"][0]["pass_rate"], rows["outcomes"][0]["pass_samples"]) == (0.25, 4)


async def test_a_subset_learns_nothing_from_the_rest_of_the_pool(tools):
    """Two samples that differ tie, so a vote of two is exactly as good as one sample."""
    rng, selection, gains = random.Random(0), Selection("self_consistency", 16, "vote"), []
    for index in range(200):
        tree, leaves = Tree(), {}
        for answer in rng.choices("12", (0.8, 0.2), k=16):
            if answer not in leaves:
                leaves[answer] = tree.add(
                    tree.root, Node(Action.REST, terminal=True, answer=answer)
                )
            tree.backpropagate(leaves[answer], 0)
        problem = Problem(str(index), "", ("1",))
        rows = await labelled_rows("r", problem, [tree], 0, tools[1], selection)
        votes = {row["n"]: row["accuracy"] for row in rows["curves"] if row["selector"] == "vote"}
        gains.append(votes[2] - votes[1])
    assert abs(fmean(gains)) < 0.015  # With ties by node order it is 0.09.


async def test_a_solution_too_long_to_score_loses_and_spoils_no_other(tools):
    chosen, rows = await run(tools, "best_of_n", 4, scorer=Scorer(too_long="x + 20"))
    assert chosen["best:last"] == "11"
    assert [row["step_scores"] for row in rows["ballots"]] == [pytest.approx([0.9, 0.5]), None]


@pytest.mark.parametrize(("width", "answers"), [(1, ["11"]), (2, ["11", "22"]), (3, ["11", "22"])])
async def test_a_beam_keeps_its_best_beginnings(tools, width, answers):
    chosen, rows = await run(tools, "beam", width, beam_width=width)
    assert [row["answer"] for row in rows["trajectories"]] == answers
    assert chosen["best:last"] == answers[-1]
    assert len(rows["nodes"]) == 1 + 4 + 4 * width


@pytest.mark.parametrize(("rollouts", "answer"), [(1, "11"), (2, "22"), (4, "22")])
async def test_deep_thinking_tries_steps_by_their_prior_and_takes_the_best_end(
    tools, rollouts, answer
):
    chosen, rows = await run(tools, "mcts", 1, rollouts=rollouts)
    assert chosen["best:last"] == answer
    assert rows["outcomes"][0]["rollouts"] == 2 * rollouts  # At each of the two steps.


async def test_a_search_that_asks_for_a_verdict_gets_none(tools, monkeypatch):
    class Peeking:
        async def search(self, tree, expander, verifier):
            await verifier(tree.root)

    monkeypatch.setattr(METHODS["beam"], "strategy", lambda *_: Peeking())
    with pytest.raises(RuntimeError, match="may not ask"):
        await run(tools, "beam", 1)
