"""Growing a tree by Python steps: sample, parse, run, and keep what runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.prompts import markers
from stepmine.prompts.boxed import last_boxed
from stepmine.prompts.steps import OPENING, code_of, parse_step, with_output
from stepmine.prompts.templates import TUNED
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Action, Completion, Execution, Status
from stepmine.search.effects import Footprint, effect, footprint
from stepmine.search.programs import Programs
from stepmine.search.steps import Steps
from stepmine.search.tree import Node


@dataclass(eq=False, kw_only=True)
class CodeSteps(Steps):
    """A candidate with a sibling's very text is a duplicate.

    With `merge`, so is one that leaves the same footprint, or gives the same answer.
    """

    tuned = TUNED

    template: str
    sandbox: Sandbox
    merge: bool

    def __post_init__(self) -> None:
        self._footprints: dict[Node, Footprint | None] = {}
        self._programs = Programs(self.sandbox)

    def prompt(self, parent: Node) -> str:
        return self.rendered(self.template, self.tree.text(parent) or OPENING)

    async def _draw(self, parent: Node, n: int) -> list[Node]:
        path = self.tree.path(parent)
        completions = await self._complete(
            parent, self.prompt(parent), n, markers.STOPS, fallback_stop=markers.FALLBACK_STOPS
        )
        nodes = [_candidate(parent, each) for each in completions]

        prefix = [code_of(step.text) for step in path]
        code = [node for node in nodes if node.status is Status.OK and node.action != Action.ANSWER]
        executions = await self._programs.run(prefix, [code_of(node.text) for node in code])
        for node, execution in zip(code, executions, strict=True):
            before = self._programs.result(prefix)
            self._record(node, execution, before, path)
            if self.merge and node.status is Status.OK:
                source = code_of(node.text)
                self._footprints[node] = footprint("".join(prefix), source, before, execution)
        for node in nodes:
            if node.status is Status.OK:
                self._read_answer(node, parent)
        return nodes

    def _same(self, kept: Node, node: Node) -> bool:
        if kept.text == node.text:
            return True
        if not self.merge or kept.action is not node.action:
            return False
        if node.action is Action.ANSWER:
            return kept.answer == node.answer
        first, second = self._footprints[kept], self._footprints[node]
        return first is not None and second is not None and first.matches(second)

    @staticmethod
    def _record(node: Node, execution: Execution, before: Execution, path: Sequence[Node]) -> None:
        node.status, node.stdout = execution.status, execution.stdout
        node.error = execution.error or None
        if node.status is not Status.OK:
            node.error = node.error or f"The step ended as {node.status}."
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
        elif node.action is Action.RUN and self.job.search.answer == "output":
            node.terminal, node.answer = True, node.printed


def _candidate(parent: Node, completion: Completion) -> Node:
    step = parse_step(completion, parent.action)
    node = Node(step.action, step.text, step.status, error=step.error)
    node.generated_tokens, node.endpoint = completion.generated_tokens, completion.endpoint
    return node


def _block_prints(path: Sequence[Node]) -> list[str]:
    """What each step of the code block that is still open printed."""
    prints: list[str] = []
    for step in path:
        prints = [] if step.action is Action.RUN else [*prints, step.stdout]
    return prints
