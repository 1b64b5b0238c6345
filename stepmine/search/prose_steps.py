"""Growing a tree by steps in words. Nothing is run."""

from collections.abc import Mapping
from dataclasses import dataclass

from stepmine.prompts import markers, words
from stepmine.prompts.steps import truncation
from stepmine.prompts.templates import TUNED_PROSE
from stepmine.schemas.records import Action, Completion, Finish, Status
from stepmine.search.steps import Steps
from stepmine.search.tree import Node

_PROMPTS = {
    Action.LINE: "solve",
    Action.REST: "solve",
    Action.SUBQUESTION: "decompose",
    Action.REANSWER: "reanswer",
    Action.REPHRASE: "rephrase",
}


@dataclass(eq=False, kw_only=True)
class ProseSteps(Steps):
    """By itself it writes a line a step. `templates` has a prompt for each key of `prose`."""

    tuned = TUNED_PROSE

    templates: Mapping[str, str]

    def prompt(self, parent: Node, action: Action = Action.LINE) -> str:
        return self.rendered(self.templates[_PROMPTS[action]], self.tree.text(parent))

    async def _draw(self, parent: Node, n: int) -> list[Node]:
        return await self.write(parent, Action.LINE, n)

    async def write(
        self, parent: Node, action: Action, n: int, lead: str = "", part: str = ""
    ) -> list[Node]:
        """Candidates that go on from `lead`, which is written for the model. They are not stored.

        Requests under one parent need a `part` each, until the parent is given a candidate.
        """
        stop = words.END_OF_SOLUTION if action is Action.REST else words.END_OF_LINE
        completions = await self._complete(
            parent, self.prompt(parent, action) + lead, n, stop, part
        )
        return [candidate(action, lead, completion) for completion in completions]


def candidate(action: Action, lead: str, completion: Completion) -> Node:
    """Read what a model wrote after `lead`. A step that states an answer ends its solution."""
    node = Node(action, lead + completion.text, generated_tokens=completion.generated_tokens)
    node.endpoint = completion.endpoint
    text, answer = words.up_to_answer(node.text)
    # A line that the limit has cut may end in half an answer.
    if completion.finish is Finish.LENGTH and not (answer and _goes_on(node.text, text)):
        node.status, node.error = Status.TRUNCATED, truncation(completion)
    elif not completion.text.strip():
        node.status, node.error = Status.MALFORMED, "It is empty."
    elif markers.has_marker(text) or text.startswith("Question:"):
        node.status, node.error = Status.MALFORMED, "It holds a marker, or begins a new question."
    elif action is Action.REST and answer is None:
        node.status, node.error = Status.MALFORMED, f'It does not say "{words.ANSWER} ...".'
    else:
        node.text, node.answer, node.terminal = text, answer, answer is not None
    return node


def _goes_on(written: str, kept: str) -> bool:
    return written.lstrip().count("\n") >= kept.count("\n")
