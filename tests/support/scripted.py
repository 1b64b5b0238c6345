"""Policies and trees that a test spells out."""

from stepmine.prompts import markers
from stepmine.prompts.templates import TUNED
from stepmine.schemas.job import Job
from stepmine.schemas.records import Action, Completion, Finish, Verdict
from stepmine.search.judge import gold_reward
from stepmine.search.solve import Solver
from stepmine.search.tree import Node


def step(code):
    return Completion(code + "\n", Finish.STOP, markers.END_OF_STEP, generated_tokens=10)


def last(code):
    return Completion(code + "\n", Finish.STOP, markers.END_OF_CODE, generated_tokens=10)


def answer(words):
    return Completion(markers.ANSWER + words, Finish.STOP, markers.END_OF_ANSWER, 10)


class ScriptedPolicy:
    """Answers by the key that comes last in the prompt, going round that key's completions."""

    def __init__(self, script):
        self.script = script
        self.requests = []

    async def sample(self, request):
        key = max(self.script, key=lambda key: (request.prompt.rfind(key), len(key)))
        drawn = sum(earlier.n for earlier in self.requests if earlier.prompt == request.prompt)
        self.requests.append(request)
        options = self.script[key]
        return [options[(drawn + i) % len(options)] for i in range(request.n)]


async def solve(policy, tools, gold, question="How many?", reward_model=None, seed=0, **search):
    sandbox, grader = tools
    job = Job(seed=seed, policy={"model": "scripted", "max_step_tokens": 128}, search=search)
    solver = Solver(job, TUNED, policy, sandbox, reward_model)
    (tree,), _ = await solver.solve("problem", question, gold_reward(grader, [gold]))
    return tree


def add_step(tree, parent, code, effect=None):
    return tree.add(parent, Node(Action.STEP, f"{code}\n{markers.END_OF_STEP}\n", effect=effect))


def add_leaf(tree, parent, verdict, printed_verdict=None, rollouts=1):
    """An answer under `parent`, at which some rollouts have ended."""
    leaf = Node(Action.ANSWER, f"answer {len(tree.nodes)}", terminal=True, answer="1")
    leaf.verdict = Verdict(verdict)
    leaf.printed_verdict = Verdict(printed_verdict or verdict)
    tree.add(parent, leaf)
    for _ in range(rollouts):
        tree.backpropagate(leaf, leaf.reward)
    return leaf
