"""What growing a tree takes, whatever its steps are written in: sampling, storing and scoring."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, TypeVar

from stepmine.prompts.templates import QUESTION, render
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.job import Job
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.protocols import Policy, RewardModel
from stepmine.schemas.records import Completion, Finish, SampleRequest, ScoreRequest, Status
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node, Tree

T = TypeVar("T")


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure cancels the rest."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


@dataclass(eq=False)
class Steps(ABC):
    """The expander of one tree. It is given the question, and never the gold."""

    tuned: ClassVar[str]
    """The prompt that exports give such steps, and so the one that reward models know."""

    tree: Tree
    question: str
    _: KW_ONLY
    seed: int
    job: Job
    policy: Policy
    reward_model: RewardModel | None = None
    passages: Sequence[str] = ()
    prompt_tokens: int = 0

    @abstractmethod
    def prompt(self, parent: Node) -> str:
        """What the policy continues, to write a step after `parent`."""

    @abstractmethod
    async def _draw(self, parent: Node, n: int) -> list[Node]:
        """Candidates in seed order, which are not yet in the tree."""

    async def expand(self, node: Node) -> None:
        if not node.sampled:
            await self.sample(node, self.job.search.candidates)

    async def sample(self, parent: Node, n: int) -> list[Node]:
        """Draw, store and score `n` more candidates, or none at the depth limit."""
        nodes = self.store(parent, await self.draw(parent, n))
        await self.score([node for node in nodes if node.status is Status.OK])
        return nodes

    async def sample_each(self, wanted: Sequence[tuple[Node, int]]) -> list[list[Node]]:
        """Draw under several parents at once, and store in the order given. Nothing is scored."""
        drawn = await together(self.draw(parent, n) for parent, n in wanted)
        return [self.store(parent, nodes) for (parent, _), nodes in zip(wanted, drawn, strict=True)]

    async def draw(self, parent: Node, n: int) -> list[Node]:
        return await self._draw(parent, n) if parent.depth < self.job.search.max_depth else []

    def store(self, parent: Node, nodes: list[Node]) -> list[Node]:
        for node in nodes:
            if node.status is Status.OK and (twin := self.twin(parent, node)):
                node.status, node.duplicate_of = Status.DUPLICATE, twin.node_id
            self.tree.add(parent, node)
        return nodes

    def twin(self, parent: Node, node: Node) -> Node | None:
        """The child that would stand for a new candidate."""
        return next((kept for kept in parent.children if self._same(kept, node)), None)

    def _same(self, kept: Node, node: Node) -> bool:
        return kept.text == node.text

    async def score(self, nodes: Sequence[Node]) -> None:
        """Set the priors. A step beyond the reward model's context gets none."""
        if self.reward_model is None or not nodes:
            return
        paths = tuple(tuple(step.text for step in self.tree.path(node)) for node in nodes)
        request = ScoreRequest(
            texts=tuple(self.rendered(self.tuned, "".join(path)) for path in paths),
            affinity=f"{self.seed:x}",
            question=self.rendered(QUESTION, ""),
            steps=paths,
        )
        try:
            priors = await self.reward_model.score(request)
        except PromptTooLong:
            if half := len(nodes) // 2:
                await together(map(self.score, (nodes[:half], nodes[half:])))
            return
        for node, prior in zip(nodes, priors, strict=True):
            node.prior = prior

    def rendered(self, template: str, steps: str) -> str:
        return render(template, self.question, steps, self.passages)

    def request(self, spec: PolicySpec, prompt: str, stop: tuple[str, ...]) -> SampleRequest:
        """One sample with a model's settings, to be given its seed."""
        return SampleRequest(
            prompt=prompt,
            seed=0,
            max_tokens=spec.max_step_tokens,
            temperature=spec.temperature,
            top_p=spec.top_p,
            stop=stop,
            affinity=f"{self.seed:x}",
        )

    async def _complete(
        self,
        parent: Node,
        prompt: str,
        n: int,
        stop: tuple[str, ...],
        *part: str,
        fallback_stop: tuple[str, ...] = (),
    ) -> list[Completion]:
        """`part` tells apart the requests that make up one candidate."""
        seed = derive_seed(self.seed, parent.node_id, parent.sampled, *part)
        request = replace(
            self.request(self.job.policy, prompt, stop), seed=seed, n=n, fallback_stop=fallback_stop
        )
        try:
            completions = await self.policy.sample(request)
        except PromptTooLong:
            if parent is self.tree.root:
                raise  # The question itself does not fit, which says nothing of any step.
            return [Completion("", Finish.LENGTH, endpoint=parent.endpoint or "")] * n
        self.prompt_tokens += sum(completion.prompt_tokens for completion in completions)
        return completions
