"""What a solution format decides."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import Any, NamedTuple, Protocol

from stepmine.formats.templates import QUESTION
from stepmine.schemas.records import Action, Completion, Finish, Message, Step

_NOTHING = "(?!)"
"""A pattern that never matches."""


class MalformedStep(Exception):
    """A completion is no step. The search drops it, and stores the message as its `error`."""

    def __init__(self, error: str, action: Action = Action.STEP, text: str | None = None) -> None:
        """`text` is what to store for it, if that is not the completion with its stop string."""
        super().__init__(error)
        self.action, self.text = action, text


class Written(NamedTuple):
    """A step of a solution that was written elsewhere."""

    completion: Completion
    """What the model wrote, as `parse` takes it."""
    output: str | None = None
    """What its code is said to have printed."""


class Format(Protocol):
    """A solution's text is that of its steps, joined."""

    tuned_prompt: str
    """The prompt of a model that was trained on exports. It holds `{question}` once."""
    stop: tuple[str, ...]
    """Where sampling a step stops: at most four strings."""
    fallback_stop: tuple[str, ...] = ()
    """As `SampleRequest.fallback_stop`. Needed only if `parse` goes by which string matched."""
    step_end: str | None = None
    """The one of `stop` after which a model needs nothing from a tool to go on. If a format has
    one, the search may ask for several steps in one request, and cuts the text there."""
    opening: str = ""
    """How the text of every solution starts. It is written for the model, as part of the prompt."""
    markers: tuple[str, ...] = ()
    """Strings that training makes single tokens."""
    runs_code: bool = True
    """Whether a run needs a sandbox."""
    defaults: Mapping[str, Any] = {}
    """Defaults of the job that differ in this format, by their dotted keys."""
    tools: tuple[Mapping[str, Any], ...] = ()
    """The JSON schemas of the tools that the model is offered."""
    next_problem: tuple[str, ...] = ()
    """Further stops for a plain prompt, after which a base model would make up another problem."""
    needs_continuation: bool = True
    """Whether a chat endpoint must be able to go on with a message that it has begun."""
    conversational: bool = False
    """Whether models write it untuned. They are then trained on the prompt that they searched."""

    @property
    def reserved(self) -> tuple[str, ...]:
        """Strings that code may not print, because they would pass for the format's own."""
        return self.markers

    @property
    def bootstrap_prompt(self) -> str:
        """The prompt that teaches the format to any other model, unless the job has its own."""
        return self.tuned_prompt

    @property
    def chat_prompt(self) -> str:
        """The same as a user's message."""
        return self.bootstrap_prompt

    def split(self, completion: Completion, most: int) -> Sequence[Completion]:
        """A completion's steps, each as `parse` takes it. The last of `most` holds all the rest."""
        return [completion]

    def transcript(self, text: str) -> list[Written]:
        """The steps of a whole solution that was written elsewhere. Raises MalformedStep.

        By default it is cut at each stop string, as sampling would have cut it. An output there
        is known by the marks that `render` puts around one.
        """
        text = text.removeprefix(self.opening)
        stops = re.compile("|".join(map(re.escape, self.stop)) or _NOTHING)
        outputs, steps, start = _output_pattern(self), list[Written](), 0
        while text[start:].strip():
            said, output, end = Completion(text[start:], Finish.END), None, len(text)
            if stop := stops.search(text, start):
                said = Completion(text[start : stop.start()], Finish.STOP, stop[0])
                output = outputs.match(text, stop.start()) or outputs.match(text, stop.end())
                end = (output or stop).end()
            if said.text.strip() or output:
                *earlier, last = self.split(said, len(said.text) + 2)
                steps += [*map(Written, earlier), Written(last, output[1] if output else None)]
            start = end
        return steps

    def one_step(self, text: str, *, is_first: bool, is_last: bool) -> Written:
        """A text that a file gives as one step of a solution. Raises MalformedStep."""
        steps = self.transcript(text)
        if len(steps) != 1:
            raise MalformedStep(f"It is {len(steps)} steps in this format, not one.")
        said, output = steps[0]
        if said.finish is Finish.END and self.stop and not is_last:  # Its stop was left out.
            said = Completion(said.text, Finish.STOP, self.stop[0])
        return Written(said, output)

    def messages(self, text: str) -> list[Message]:
        """Some rendered steps, as the messages that follow the user's."""
        return [{"role": "assistant", "content": text}] if text else []

    def output_spans(self, text: str) -> list[tuple[int, int]]:
        """Where the sandbox wrote in some rendered steps. Training takes no loss there."""
        return []

    @abstractmethod
    def parse(self, completion: Completion, after: Action) -> Step:
        """Read what the model wrote after a step of the given kind. Raises MalformedStep.

        The code of a STEP, RUN or CELL is run. A RUN or a CELL is then given its output.
        """

    @abstractmethod
    def render(self, step: Step, after: Action) -> str:
        """The text of a step that follows one of the given kind."""

    @abstractmethod
    def read(self, action: Action, text: str) -> Step:
        """The reasoning, code and output in a text that `render` gave."""


def _output_pattern(format: Format) -> re.Pattern[str]:
    """Matches an output with its marks. They are found by rendering a step with and without one."""
    for action in (Action.CELL, Action.RUN) if format.runs_code else ():
        step = Step(action, code="pass\n")
        bare = format.render(step, Action.ROOT)
        whole = format.render(replace(step, output="\0"), Action.ROOT)
        shared = commonprefix([bare, whole])  # noqa: RUF071 - These are texts, not paths.
        before, found, after = whole.removeprefix(shared).partition("\0")
        if found and before.strip():
            closing = re.escape(after.strip()) + "\n?" if after.strip() else r"(?:\n|\Z)"
            return re.compile(rf"\s*{re.escape(before.strip())}\s*(.*?)\s*{closing}", re.DOTALL)
    return re.compile(_NOTHING)


def fault(format: Format) -> str | None:
    """What is wrong with a user's format, of the kind that would otherwise pass unnoticed."""
    prompts = format.tuned_prompt, format.bootstrap_prompt, format.chat_prompt
    if any(text.count(QUESTION) != 1 for text in prompts):
        return f"each of its prompts must hold {QUESTION} exactly once"
    if any(isinstance(each, str) for each in (format.stop, format.fallback_stop, format.markers)):
        return "stop, fallback_stop and markers must be tuples of strings, not one string"
    if format.step_end is not None and format.step_end not in format.stop:
        return "step_end must be one of its stop strings"
    return None
