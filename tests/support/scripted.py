"""Policies and trees that a test spells out."""

from stepmine.formats import markers
from stepmine.formats.rstar import Rstar
from stepmine.pipelines.tools import Tools
from stepmine.runs.kinds.generate import Generate
from stepmine.schemas.job import Job
from stepmine.schemas.records import Action, Completion, Finish, Problem, Verdict
from stepmine.search.generator import SOLVE, Generator
from stepmine.search.strategies import STRATEGIES
from stepmine.search.tree import Node
from testbed.nodes import rstar_node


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


def tools_for(job, policy, tools, reward_model=None):
    sandbox, task = tools
    generators = {"policy": Generator(policy, job.policy, {SOLVE: Rstar.tuned_prompt}, Rstar())}
    return Tools(Rstar(), task, generators, sandbox, reward_model)


async def grow(job, tools, question, gold):
    """The trees of one problem, as `generate` grows them."""
    kind = Generate("round-1", job, STRATEGIES.find(job.search.strategy))
    return await kind.search(Problem("problem", question, (gold,)), tools)


async def solve(policy, tools, gold, question="How many?", reward_model=None, seed=0, **search):
    job = Job(seed=seed, policy={"model": "scripted", "max_step_tokens": 128}, search=search)
    (tree,) = await grow(job, tools_for(job, policy, tools, reward_model), question, gold)
    return tree


def add_step(tree, parent, code, effect=None):
    return tree.add(
        parent, rstar_node(Action.STEP, f"{code}\n{markers.END_OF_STEP}\n", effect=effect)
    )


def add_leaf(tree, parent, verdict, printed_verdict=None, rollouts=1):
    """An answer under `parent`, at which some rollouts have ended."""
    leaf = Node(Action.ANSWER, f"answer {len(tree.nodes)}", terminal=True, answer="1")
    leaf.verdict = Verdict(verdict)
    leaf.printed_verdict = Verdict(printed_verdict or verdict)
    tree.add(parent, leaf)
    for _ in range(rollouts):
        tree.backpropagate(leaf, leaf.reward)
    return leaf
