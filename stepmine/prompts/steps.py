"""Reading a completion as one step of a solution, and writing it back in the standard form.

A solution is the concatenation of its steps' texts.
"""

import re
from dataclasses import dataclass

from stepmine.prompts import markers
from stepmine.schemas.records import Action, Completion, Finish, Status

OPENING = markers.CODE + "\n"
"""How every solution starts. It is written for the model, which need not spend tokens on it."""

_LEADING_BLANK_LINES = re.compile(r"\A\s*\n")
_MARKER_LINE = re.compile(f"^(?:{markers.CODE}|{markers.END_OF_STEP})\n", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    text: str
    """In standard form if the status is OK, else as the model wrote it."""
    status: Status = Status.OK
    error: str | None = None


def parse_step(completion: Completion, after: Action) -> Step:
    """Read what the model wrote after a step of the given kind.

    A RUN step's text still lacks its output; see `with_output`.
    """
    body = completion.text
    opening = OPENING if after is Action.ROOT else ""
    if after is Action.RUN:
        body = body.lstrip()
        if not body.startswith(markers.CODE):
            return _parse_answer(completion, body)
        opening, body = OPENING, body.removeprefix(markers.CODE)

    code = _LEADING_BLANK_LINES.sub("", body).rstrip()
    stop = completion.stop
    if stop is None and completion.finish is Finish.STOP:  # One of the fallback stops.
        stop = markers.END_OF_STEP if code else markers.END_OF_CODE
    if not markers.has_marker(code):
        lines = opening + (code + "\n" if code else "")
        if stop == markers.END_OF_STEP and code:
            return Step(Action.STEP, f"{lines}{markers.END_OF_STEP}\n")
        if stop in (markers.END_OF_CODE, markers.OUTPUT) and (code or not opening):
            return Step(Action.RUN, f"{lines}{markers.END_OF_CODE}\n")
    if not code:
        return _dropped(Action.STEP, completion, "It is empty.")
    if markers.has_marker(code) or stop:
        return _dropped(Action.STEP, completion, "It has a marker in the wrong place.")
    ends = f"{markers.END_OF_STEP} or {markers.END_OF_CODE}"
    return _dropped(Action.STEP, completion, f"It does not end in {ends}.")


def _parse_answer(completion: Completion, body: str) -> Step:
    words = body.removeprefix(markers.ANSWER).strip()
    if (
        body.startswith(markers.ANSWER)
        and completion.finish is not Finish.LENGTH
        and completion.stop in (markers.END_OF_ANSWER, None)
        and not markers.has_marker(words)
    ):
        return Step(Action.ANSWER, f"{markers.ANSWER}{words}{markers.END_OF_ANSWER}")
    form = f"{markers.ANSWER}...{markers.END_OF_ANSWER}"
    return _dropped(Action.ANSWER, completion, f"What follows the output is not {form}.")


def _dropped(action: Action, completion: Completion, error: str) -> Step:
    text = completion.text + (completion.stop or "")
    if completion.finish is Finish.LENGTH:
        return Step(action, text, Status.TRUNCATED, truncation(completion))
    return Step(action, text, Status.MALFORMED, error)


def truncation(completion: Completion) -> str:
    """The error of a step that a limit cut off."""
    if completion.text:
        return "It reached max_step_tokens, or the end of the model's context."
    return "The model's context has no room for it."


def with_output(text: str, output: str) -> str:
    """A RUN step's text, followed by what its code block printed."""
    return f"{text}{markers.OUTPUT}{output.strip()}{markers.END_OF_OUTPUT}\n"


def code_of(text: str) -> str:
    """The Python in a STEP or RUN step's standard text."""
    return _MARKER_LINE.sub("", text.partition(markers.END_OF_CODE)[0])
