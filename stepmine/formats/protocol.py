"""What a solution format decides."""

from abc import abstractmethod
from typing import Protocol

from stepmine.formats.templates import QUESTION
from stepmine.schemas.records import Action, Completion, Step


class MalformedStep(Exception):
    """A completion is no step. The search drops it, and stores the message as its `error`."""

    def __init__(self, error: str, action: Action = Action.STEP, text: str | None = None) -> None:
        """`text` is what to store for it, if that is not the completion with its stop string."""
        super().__init__(error)
        self.action, self.text = action, text


class Format(Protocol):
    """A solution's text is that of its steps, joined."""

    tuned_prompt: str
    """The prompt of a model that was trained on exports. It holds `{question}` once."""
    stop: tuple[str, ...]
    """Where sampling a step stops: at most four strings."""
    fallback_stop: tuple[str, ...] = ()
    """As `SampleRequest.fallback_stop`. Needed only if `parse` goes by which string matched."""
    opening: str = ""
    """How the text of every solution starts. It is written for the model, as part of the prompt."""
    markers: tuple[str, ...] = ()
    """Strings that code may not print, and that training makes single tokens."""
    runs_code: bool = True
    """Whether a run needs a sandbox."""

    @property
    def bootstrap_prompt(self) -> str:
        """The prompt that teaches the format to any other model, unless the job has its own."""
        return self.tuned_prompt

    @abstractmethod
    def parse(self, completion: Completion, after: Action) -> Step:
        """Read what the model wrote after a step of the given kind. Raises MalformedStep.

        The code of a STEP or a RUN is run. A RUN is then given its block's output.
        """

    @abstractmethod
    def render(self, step: Step, after: Action) -> str:
        """The text of a step that follows one of the given kind."""

    @abstractmethod
    def read(self, action: Action, text: str) -> Step:
        """The reasoning, code and output in a text that `render` gave."""


def fault(format: Format) -> str | None:
    """What is wrong with a user's format, of the kind that would otherwise pass unnoticed."""
    if any(text.count(QUESTION) != 1 for text in (format.tuned_prompt, format.bootstrap_prompt)):
        return f"each of its prompts must hold {QUESTION} exactly once"
    if any(isinstance(each, str) for each in (format.stop, format.fallback_stop, format.markers)):
        return "stop, fallback_stop and markers must be tuples of strings, not one string"
    return None
