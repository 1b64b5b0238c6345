"""Growing a tree: sample candidates, parse them, run their code, and keep those that work."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from stepmine.concurrency import together
from stepmine.formats import Format, MalformedStep
from stepmine.schemas.errors import PromptTooLong, UsageError
from stepmine.schemas.job import SearchSpec
from stepmine.schemas.protocols import RewardModel, Sandbox
from stepmine.schemas.records import Action, Completion, Finish, SampleRequest, Status, Step
from stepmine.search import cells
from stepmine.search.corroboration import Corroborator
from stepmine.search.generator import Generator
from stepmine.search.prefetch import Prefetcher
from stepmine.search.programs import Programs
from stepmine.search.scoring import set_priors
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node, Tree
from stepmine.search.written_ahead import Pieces, WrittenAhead, counted


@dataclass(eq=False)
class Expander:
    """Adds candidate steps to one tree. It is given the question, and never the gold."""

    tree: Tree
    spec: SearchSpec
    """The limits of this tree."""
    seed: int
    _: KW_ONLY
    format: Format
    generator: Generator
    find_answer: Callable[[Sequence[Step]], str | None]
    sandbox: Sandbox | None = None
    reward_model: RewardModel | None = None

    def __post_init__(self) -> None:
        self._programs = Programs(self.sandbox) if self.sandbox else None
        self._ahead = WrittenAhead()
        self.prefetcher = Prefetcher(self.tree, self.format, self.request, self._send)
        self._corroborator = Corroborator(self.sandbox) if self.sandbox else None

    def written_ahead(self, node: Node) -> int:
        """How many steps after a node an earlier request has brought. Sampling them is free."""
        return sum(self._ahead.lengths(node))

    async def corroborated(self) -> set[Node]:
        """The correct answers so far whose programs were shown to compute the same thing."""
        return await self._corroborator([self.tree]) if self._corroborator else set()

    async def expand(self, node: Node) -> None:
        """Give a node all its candidates. Steps that are written ahead are enough for one visit."""
        if waiting := self._ahead.lengths(node):
            await self.sample(node, len(waiting))
        if not (waiting and node.children) and node.sampled < self.spec.candidates:
            await self.sample(node, self.spec.candidates - node.sampled)

    async def sample(self, parent: Node, n: int, *, merge: bool = False) -> list[Node]:
        """Draw, store and score `n` more candidates, or none at the depth limit.

        One with a sibling's very text is a duplicate. With `merge`, so is one that leaves the same
        state behind, or gives the same answer.
        """
        nodes = self.store(parent, await self._draw(parent, n), merge=merge)
        await self.score([node for node in nodes if node.status is Status.OK])
        return nodes

    async def sample_each(self, wanted: Sequence[tuple[Node, int]]) -> list[list[Node]]:
        """Draw under several parents at once, and store in the order given. Nothing is scored."""
        drawn = await together(self._draw(parent, n) for parent, n in wanted)
        return [self.store(parent, nodes) for (parent, _), nodes in zip(wanted, drawn, strict=True)]

    async def score(self, nodes: Sequence[Node]) -> None:
        """Give each node its prior, if there is a reward model."""
        if self.reward_model:
            await set_priors(self.tree, nodes, self.reward_model, self.format, f"{self.seed:x}")

    def store(self, parent: Node, nodes: list[Node], *, merge: bool = False) -> list[Node]:
        for node in nodes:
            twin = self.twin(parent, node, merge=merge) if node.status is Status.OK else None
            if twin:
                node.status, node.duplicate_of = Status.DUPLICATE, twin.node_id
            self.tree.add(parent, node)
            self._ahead.place(node, twin or node)
        return nodes

    def twin(self, parent: Node, node: Node, *, merge: bool = False) -> Node | None:
        """The child that would stand for a new candidate."""
        for kept in parent.children:
            if kept.text == node.text or (merge and self._are_equivalent(parent, kept, node)):
                return kept
        return None

    def request(self, parent: Node) -> SampleRequest:
        """What the policy is asked, to write one step after `parent`."""
        written = self.tree.text(parent) or self.format.opening
        request = self.generator.request(self.tree, written, self.format.stop)
        return replace(
            request, fallback_stop=self.format.fallback_stop, markers=self.format.markers
        )

    async def complete(self, parent: Node, request: SampleRequest, *part: str) -> list[Completion]:
        """Send a request with the seed of `parent`'s next candidate.

        Several requests that make up one candidate need a `part` each.
        """
        return await self._send(parent, request, parent.sampled, *part)

    async def _send(
        self, parent: Node, request: SampleRequest, *name: int | str
    ) -> list[Completion]:
        seed = derive_seed(self.seed, parent.node_id, *name)
        try:
            completions = await self.generator.policy.sample(
                replace(request, seed=seed, affinity=f"{self.seed:x}")
            )
        except PromptTooLong:
            if parent is self.tree.root:
                raise  # The question itself does not fit, which says nothing of any step.
            return [Completion("", Finish.LENGTH, endpoint=parent.endpoint or "")] * request.n
        self.tree.prompt_tokens += sum(completion.prompt_tokens for completion in completions)
        return completions

    def candidate(
        self, parent: Node, completion: Completion, parse: Callable[[Completion], Step]
    ) -> Node:
        """A node for a completion. It is not yet in the tree, and its code has not been run."""
        try:
            step = parse(completion)
        except MalformedStep as fault:
            node = _dropped(completion, fault)
        else:
            if (step.action.is_code or step.action is Action.CELL) and not self.format.runs_code:
                raise UsageError(
                    f"{type(self.format).__name__} runs no code, so its steps must have the action "
                    f"TEXT, not {step.action.name}."
                )
            step = replace(step, is_last=True) if step.action is Action.ANSWER else step
            node = Node(step.action, self.format.render(step, parent.action), step=step)
            node.terminal, node.answer = step.is_last, step.answer
        node.generated_tokens, node.endpoint = completion.generated_tokens, completion.endpoint
        return node

    async def _draw(self, parent: Node, n: int) -> list[Node]:
        """Candidates in seed order, which are not yet in the tree."""
        if parent.depth >= self.spec.max_depth:
            return []
        drawn = self._ahead.take(parent, n)
        drawn += ([step] for step in await self.prefetcher.take(parent, n - len(drawn)))
        if len(drawn) < n:
            drawn += await self._write(parent, n - len(drawn))
        parse = partial(self.format.parse, after=parent.action)
        nodes = [self.candidate(parent, pieces[0], parse) for pieces in drawn]
        for node, pieces in zip(nodes, drawn, strict=True):
            self._ahead.hold(node, pieces[1:])
        path = self.tree.path(parent)
        if self._programs:
            code = (Action.STEP, Action.RUN, Action.CELL)
            await self._programs.run(path, [n for n in nodes if n.step and n.action in code])
        for node in nodes:
            if node.status is Status.OK:
                self._finish(node, parent, path)
        return nodes

    async def _write(self, parent: Node, n: int) -> list[Pieces]:
        """Ask the policy for `n` completions, and cut each into its steps."""
        part = () if self.format.runs_code else ("",)  # A line is seeded as in mutual reasoning.
        completions = await self.complete(parent, replace(self.request(parent), n=n), *part)
        can_branch = self.generator.spec.continues_turns is not False
        room = self.spec.max_depth - parent.depth if can_branch else 1
        return [counted(each, self.format.split(each, room)) for each in completions]

    def _finish(self, node: Node, parent: Node, path: Sequence[Node]) -> None:
        """Give a step that ends a code block its output, and a last step its answer."""
        assert node.step is not None
        prints = [*_block_prints(path), node.stdout]
        output = "".join(prints)
        if node.action is Action.CELL:
            output = cells.shown(node.stdout, node.error, self.generator.spec.max_output_chars)
            node.stdout = output.removesuffix(node.error or "")
        if any(marker in output for marker in self.format.reserved):
            node.status, node.error = Status.MALFORMED, "The output holds a marker."
            node.effect = None
            return
        if node.action is Action.CELL:
            node.step = replace(node.step, output=output)
            node.text = self.format.render(node.step, parent.action)
            node.printed = None if node.error else cells.single_value(output)
        elif node.action is Action.RUN:
            node.step = replace(node.step, output=output.strip())
            node.text = self.format.render(node.step, parent.action)
            node.printed = next((text.strip() for text in prints[::-1] if text.strip()), None)
            if self.spec.answer == "output":
                node.terminal, node.answer = True, node.printed
        elif node.terminal or node.action is Action.TEXT:
            node.printed = parent.printed
        if node.step.is_last and node.answer is None:
            node.answer = self.find_answer([each.step for each in (*path, node) if each.step])

    def _are_equivalent(self, parent: Node, kept: Node, node: Node) -> bool:
        if kept.action is not node.action:
            return False
        if node.action is Action.ANSWER:
            return kept.answer == node.answer
        if any(each.step and (each.step.thinking or each.step.reasoning) for each in (kept, node)):
            return False  # Its words may differ in what no variable shows.
        path = self.tree.path(parent)
        return self._programs is not None and self._programs.leave_same_state(path, kept, node)


def _dropped(completion: Completion, fault: MalformedStep) -> Node:
    written = completion.thinking + completion.text + (completion.stop or "")
    text = written if fault.text is None else fault.text
    if completion.finish is not Finish.LENGTH:
        return Node(fault.action, text, Status.MALFORMED, error=str(fault))
    error = "It reached max_step_tokens, or the end of the model's context."
    if not written:
        error = "The model's context has no room for it."
    return Node(fault.action, text, Status.TRUNCATED, error=error)


def _block_prints(path: Sequence[Node]) -> list[str]:
    """What each step of the code block that is still open printed."""
    prints: list[str] = []
    for step in path:
        prints = [] if step.action in (Action.RUN, Action.CELL) else [*prints, step.stdout]
    return prints
