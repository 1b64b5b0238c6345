"""A model that writes steps, with its sampling settings and its prompts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stepmine.formats import Format
from stepmine.formats.templates import render
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.protocols import Policy
from stepmine.schemas.records import Chat, SampleRequest, opening_messages
from stepmine.search.tree import Tree

SOLVE = "solve"
"""The name of a model's main prompt. Mutual reasoning has more."""


@dataclass(frozen=True)
class Generator:
    policy: Policy
    spec: PolicySpec
    prompts: Mapping[str, str]
    format: Format

    def greedy(self) -> "Generator":
        return replace(self, spec=self.spec.model_copy(update={"temperature": 0.0}))

    def request(
        self, tree: Tree, written: str, stop: tuple[str, ...], prompt: str = SOLVE
    ) -> SampleRequest:
        """A request to continue what is `written` of a solution. It is yet to be given its seed."""
        return request(self.spec, self.format, self.prompts[prompt], tree, written, stop)


def request(
    spec: PolicySpec, format: Format, template: str, tree: Tree, written: str, stop: tuple[str, ...]
) -> SampleRequest:
    asked, chat = render(template, tree.question, "", tree.passages), None
    if spec.api == "chat":
        messages = *opening_messages(spec.system, asked), *format.messages(written)
        chat = Chat(messages, format.tools)
    return SampleRequest(
        prompt=asked + written,
        seed=0,
        max_tokens=spec.max_step_tokens,
        temperature=spec.temperature,
        top_p=spec.top_p,
        stop=stop if spec.is_chat else stop + format.next_problem,
        chat=chat,
    )
