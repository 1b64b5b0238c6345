"""Growing a tree by Python steps: sample, parse, run, and keep what runs."""

from collections.abc import Sequence
from contextlib import suppress

from stepmine.prompts import markers
from stepmine.prompts.boxed import last_boxed
from stepmine.prompts.steps import OPENING, code_of, parse_step, with_output
from stepmine.prompts.templates import TUNED, render
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.job import Job
from stepmine.schemas.protocols import Policy, RewardModel, Sandbox
from stepmine.schemas.records import (
    Action,
    Completion,
    Execution,
    Finish,
    SampleRequest,
    ScoreRequest,
    Status,
)
from stepmine.search.effects import Footprint, effect, footprint
from stepmine.search.programs import Programs
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node, Tree


class CodeSteps:
    """The expander of one tree. It is given the question, and never the gold.

    A candidate with a sibling's very text is a duplicate. With `merge`, so is one that leaves the
    same footprint, or gives the same answer.
    """

    def __init__(
        self,
        tree: Tree,
        question: str,
        *,
        seed: int,
        job: Job,
        template: str,
        policy: Policy,
        sandbox: Sandbox,
        merge: bool,
        reward_model: RewardModel | None = None,
    ) -> None:
        self.prompt_tokens = 0
        self.generated_tokens = 0
        self._merge = merge
        self._footprints: dict[Node, Footprint | None] = {}
        self._tree = tree
        self._question = question
        self._seed = seed
        self._job = job
        self._template = template
        self._policy = policy
        self._reward_model = reward_model
        self._programs = Programs(sandbox)

    async def expand(self, node: Node) -> None:
        await self.sample(node, self._job.search.candidates)

    async def sample(self, parent: Node, n: int) -> list[Node]:
        """Draw `n` more candidates, or none at the depth limit, and store them in seed order."""
        if parent.depth >= self._job.search.max_depth:
            return []
        path = self._tree.path(parent)
        nodes = [_candidate(parent, each) for each in await self._complete(parent, n)]

        prefix = [code_of(step.text) for step in path]
        code = [node for node in nodes if node.status is Status.OK and node.action != Action.ANSWER]
        executions = await self._programs.run(prefix, [code_of(node.text) for node in code])
        for node, execution in zip(code, executions, strict=True):
            before = self._programs.result(prefix)
            self._record(node, execution, before, path)
            if self._merge and node.status is Status.OK:
                source = code_of(node.text)
                self._footprints[node] = footprint("".join(prefix), source, before, execution)

        for node in nodes:
            if node.status is Status.OK:
                self._read_answer(node, parent)
                if twin := next((kept for kept in parent.children if self._same(kept, node)), None):
                    node.status, node.duplicate_of = Status.DUPLICATE, twin.node_id
            self._tree.add(parent, node)
        await self.score([node for node in nodes if node.status is Status.OK])
        return nodes

    async def score(self, nodes: Sequence[Node]) -> None:
        """Set the priors, from the text that the reward model was trained on: the `tuned` prompt.

        Steps beyond its context get none, and the search goes on without its advice.
        """
        if self._reward_model is None or not nodes:
            return
        texts = tuple(render(TUNED, self._question, self._tree.text(node)) for node in nodes)
        with suppress(PromptTooLong):
            priors = await self._reward_model.score(ScoreRequest(texts, f"{self._seed:x}"))
            for node, prior in zip(nodes, priors, strict=True):
                node.prior = prior

    def _same(self, kept: Node, node: Node) -> bool:
        if kept.text == node.text:
            return True
        if not self._merge or kept.action is not node.action:
            return False
        if node.action is Action.ANSWER:
            return kept.answer == node.answer
        first, second = self._footprints[kept], self._footprints[node]
        return first is not None and second is not None and first.matches(second)

    async def _complete(self, parent: Node, n: int) -> list[Completion]:
        spec = self._job.policy
        request = SampleRequest(
            prompt=render(self._template, self._question, self._tree.text(parent) or OPENING),
            seed=derive_seed(self._seed, parent.node_id, parent.sampled),
            max_tokens=spec.max_step_tokens,
            n=n,
            temperature=spec.temperature,
            top_p=spec.top_p,
            stop=markers.STOPS,
            affinity=f"{self._seed:x}",
        )
        try:
            completions = await self._policy.sample(request)
        except PromptTooLong:
            if parent is self._tree.root:
                raise  # The question itself does not fit, which says nothing of any step.
            return [Completion("", Finish.LENGTH)] * n
        self.prompt_tokens += sum(completion.prompt_tokens for completion in completions)
        self.generated_tokens += sum(completion.generated_tokens for completion in completions)
        return completions

    @staticmethod
    def _record(node: Node, execution: Execution, before: Execution, path: Sequence[Node]) -> None:
        node.status, node.stdout = execution.status, execution.stdout
        node.error = execution.error or None
        if node.status is not Status.OK:
            return
        prints = [*_block_prints(path), node.stdout]
        if markers.has_marker("".join(prints)):
            node.status, node.error = Status.MALFORMED, "The output holds a marker."
            return
        node.effect = effect(before, execution)
        if node.action is Action.RUN:
            node.text = with_output(node.text, "".join(prints))
            node.printed = next((text.strip() for text in prints[::-1] if text.strip()), None)

    def _read_answer(self, node: Node, parent: Node) -> None:
        if node.action is Action.ANSWER:
            node.terminal, node.answer, node.printed = True, last_boxed(node.text), parent.printed
        elif node.action is Action.RUN and self._job.search.answer == "output":
            node.terminal, node.answer = True, node.printed


def _candidate(parent: Node, completion: Completion) -> Node:
    step = parse_step(completion, parent.action)
    return Node(step.action, step.text, step.status, generated_tokens=completion.generated_tokens)


def _block_prints(path: Sequence[Node]) -> list[str]:
    """What each step of the code block that is still open printed."""
    prints: list[str] = []
    for step in path:
        prints = [] if step.action is Action.RUN else [*prints, step.stdout]
    return prints
