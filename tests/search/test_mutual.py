"""Mutual reasoning, on cases worked by hand."""

from collections import Counter
from functools import partial

import pytest

from stepmine.evaluation.mutual import Mutual, scored_ballots
from stepmine.formats import lines
from stepmine.runs.models import prompts
from stepmine.schemas.job import Job, MutualSpec
from stepmine.schemas.records import Action, Completion, Finish, Problem, Selection, Status
from stepmine.search.answer_groups import AnswerGroups
from stepmine.search.expander import Expander
from stepmine.search.generator import Generator
from stepmine.search.seeds import evaluation_seed
from stepmine.search.strategies.mutual import quotas
from stepmine.search.tree import Node, Tree
from stepmine.search.verifier import no_verifier
from tests.support.talker import Talker

A1, A2, A3, A4, A5 = map(Action, ("line", "rest", "subquestion", "reanswer", "rephrase"))
SELECTION = Selection("mutual", 32, "mutual")


async def same(first, second):
    return float(first) == float(second)


def generator(policy, job):
    format = lines.Lines()
    return Generator(policy, job.policy, prompts(job, job.policy, format, in_words=True), format)


def expander_for(policy, job):
    problem = Problem("problem", "What is 20 plus 22?", ())
    tools = {"format": lines.Lines(), "generator": generator(policy, job), "find_answer": None}
    return Expander(Tree(problem.question), job.search, evaluation_seed(job, problem, 0), **tools)


async def think(second=None, talker=None, **mutual):
    job = Job(policy={"model": "talker"}, mutual=mutual)
    expander = expander_for(talker or Talker(), job)
    strategy = Mutual().strategy(job, SELECTION, same, second and generator(second, job))
    await strategy.search(tree := expander.tree, expander, no_verifier)
    return tree


@pytest.mark.parametrize(
    ("action", "depth", "allowed"),
    [
        (Action.ROOT, 0, {A1: 5, A2: 1, A3: 5, A5: 1}),
        (A1, 1, {A1: 5, A2: 1, A3: 5}),
        (A5, 1, {A1: 5, A2: 1, A3: 5}),
        (A3, 2, {A1: 5, A2: 1, A3: 5, A4: 1}),
        (A4, 3, {A1: 5, A2: 1, A3: 5}),
        (A3, 4, {A2: 1, A3: 5}),  # The fifth step must give the answer.
        (A1, 5, {}),
    ],
)
def test_the_actions_that_a_node_allows(action, depth, allowed):
    assert quotas(Node(action, depth=depth), MutualSpec()) == allowed
    assert quotas(Node(action, depth=depth, terminal=True), MutualSpec()) == {}


async def test_a_grown_tree_keeps_every_constraint():
    tree, spec = await think(rollouts=200, votes=3), MutualSpec()
    assert tree.rollouts == 200
    assert {node.action for node in tree.nodes} == {Action.ROOT, A1, A2, A3, A4, A5, Action.VOTE}
    for node in tree.nodes:
        drawn = [each.action for each in tree.nodes if each.parent_id == node.node_id]
        if node.terminal:
            assert drawn == [Action.VOTE] * 2 or (node.status, drawn) == (Status.DUPLICATE, [])
            continue
        allowed = quotas(node, spec)
        assert Counter(drawn) <= Counter(allowed)
        assert len(set(drawn[: len(allowed)])) == len(drawn[: len(allowed)])  # Untried ones first.
        assert node.reward_sum == pytest.approx(sum(each.reward_sum for each in node.children))
        assert all(each.visits for each in node.children)  # Nothing was written in vain.
    assert Counter(n.action for n in tree.nodes if n.parent_id == 0) == {A1: 5, A2: 1, A3: 5, A5: 1}


@pytest.mark.parametrize("only", [A1, A2, A3])
async def test_one_action_alone_reaches_answers_within_the_depth(only):
    actions = dict.fromkeys((A1, A2, A3, A4, A5), 0) | {only: 2}
    tree = await think(actions=actions, rollouts=4, max_depth=1, votes=1)
    assert {node.action for node in tree.nodes[1:]} == {only}
    assert sum(leaf.rollouts_ended for leaf in tree.leaves()) == 4


async def test_an_answer_is_its_votes_majority_and_earns_its_share():
    class Voter:
        answers = iter(["5", "7", "7.0", "9", None])

        async def sample(self, request):
            texts = [next(self.answers) for _ in range(request.n)]
            return [Completion(f"The answer is {t}." if t else "Hm.", Finish.STOP) for t in texts]

    actions = {"line": 0, "subquestion": 0, "rephrase": 0}
    tree = await think(talker=Voter(), actions=actions, rollouts=1, votes=5)
    assert [(leaf.answer, leaf.mean_reward) for leaf in tree.leaves()] == [("7", 2 / 5)]


def voted(*solutions):
    """Each solution is its answer, its other votes, and any answer of the discriminator."""
    tree = Tree()
    for answer, votes, *check in solutions:
        leaf = tree.add(tree.root, Node(A2, terminal=True, answer=answer))
        tree.backpropagate(leaf, 0)
        for action, others in ((Action.VOTE, votes), (Action.CHECK, check)):
            for other in others:
                tree.add(leaf, Node(action, answer=other))
    return tree


async def winners(tree):
    ballots = await scored_ballots(tree, AnswerGroups(same))
    chosen = Mutual().selectors(tree, SELECTION, ballots)
    return ballots, {name: ballots[each.winner()].end.answer for name, each in chosen.items()}


async def test_the_final_score_is_reward_times_confidence_among_the_survivors():
    tree = voted(
        ("1", "234", "9"), ("1", "234"), ("1", "234"),  # 1/4 * 3/6
        ("2", "222", "9"),  # 4/4 * 2/6
        ("3", "339", "3"),  # 3/4 * 1/6
        ("2", "345", "2"),  # 1/4 * 2/6
    )  # fmt: skip
    ballots, chosen = await winners(tree)
    assert [24 * each.score for each in ballots] == pytest.approx([3, 3, 3, 8, 3, 2])
    assert [each.agreed for each in ballots] == [False, None, None, False, True, True]
    assert chosen == {"vote": "1", "generator": "2", "mutual": "3"}


async def test_with_no_survivor_the_vote_decides():
    _, chosen = await winners(voted(("2", "22", "9"), ("1", "34", None), ("1", "34", "8")))
    assert chosen == {"vote": "1", "generator": "2", "mutual": "1"}


async def test_stopping_at_the_first_survivor_changes_no_choice():
    few, every = [await think(Talker(0.6), Talker(0.5), check_all=all) for all in (False, True)]
    checks = [sum(node.action is Action.CHECK for node in tree.nodes) for tree in (few, every)]
    assert 0 < checks[0] < checks[1] == len(every.leaves())
    assert (await winners(few))[1] == (await winners(every))[1]


async def test_the_discriminator_is_shown_a_beginning_and_never_the_answer():
    second = Talker()
    tree = await think(second, check_all=True)
    shown = [request.prompt.rpartition("plus 22?\n")[2] for request in second.requests]
    solutions = [tree.text(leaf) for leaf in tree.leaves()]
    assert len(shown) == len(solutions) > 10
    for start in shown:
        assert lines.ANSWER not in start
        assert any(
            each.startswith(start) and 0.2 <= len(start.split()) / len(each.split()) <= 0.8
            for each in solutions
        )


def test_the_mask_covers_its_whole_range_and_no_more():
    solution = " ".join(f"w{index}" for index in range(16)) + "\nThe answer is 3.\n"  # 20 words.
    counts = Counter(len(lines.masked(solution, (0.2, 0.8), d / 1300).split()) for d in range(1300))
    assert counts == dict.fromkeys(range(4, 17), 100)
    assert lines.masked("So 1 + 2 = 3. The answer is 3 in all.", (0.8, 0.8), 0) == "So 1 + 2 = 3."
    assert lines.masked("Add.\nSo 3 + 4 = 7 and the answer is 7.", (0.8, 0.8), 0) == "Add.\n"
    assert lines.masked("The answer is 3.\n", (0.2, 0.8), 0.99) == ""


@pytest.mark.parametrize(
    ("text", "finish", "status", "answer"),
    [
        ("So 3.\nThe answer is 3.5.\nMore.", Finish.STOP, "ok", "3.5"),
        ("the final answer is: $\\boxed{\\frac12}$.", Finish.END, "ok", "\\frac12"),
        ("The answer is 4 + 9 = 13 plums.", Finish.STOP, "ok", "13 plums"),
        ("The answer is 18. She has 3 left.", Finish.STOP, "ok", "18"),
        ("The answer is 7, because 1 * 7 = 7.", Finish.STOP, "ok", "7"),
        ("The answer is 18 (9 + 9).", Finish.STOP, "ok", "18"),
        ("The answer is St. Louis.", Finish.STOP, "ok", "St. Louis"),
        ("The answer is y = 2x + 1.", Finish.STOP, "ok", "y = 2x + 1"),
        ("The answer is 12.\nAnd th", Finish.LENGTH, "ok", "12"),
        ("So.\nThe answer is 1", Finish.LENGTH, "truncated", None),
        ("It is hard.", Finish.STOP, "malformed", None),
        ("<output>3<end_of_output> The answer is 3.", Finish.STOP, "malformed", None),
    ],
)
def test_reading_the_rest_of_a_solution(text, finish, status, answer):
    expander, parse = (
        expander_for(None, Job(policy={"model": "m"})),
        partial(lines.parse_action, A2, ""),
    )
    node = expander.candidate(expander.tree.root, Completion(text, finish), parse)
    assert (node.status, node.answer, node.terminal) == (status, answer, answer is not None)
