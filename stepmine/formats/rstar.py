"""rStar-Math's format: Python with the reasoning in comments, and a marker after each step."""

import re
from itertools import pairwise

from stepmine.formats import markers
from stepmine.formats.protocol import Format, MalformedStep, Written
from stepmine.formats.templates import QUESTION, packaged_templates
from stepmine.schemas.records import Action, Completion, Finish, Step

_LEADING_BLANK_LINES = re.compile(r"\A\s*\n")
_MARKER_LINE = re.compile(f"^(?:{markers.CODE}|{markers.END_OF_STEP})\n", re.MULTILINE)
_OUTPUT = re.compile(f"{markers.OUTPUT}(.*){markers.END_OF_OUTPUT}", re.DOTALL)
_STOP = re.compile("|".join(markers.STOPS))
_END_OF_RECORDED_STEP = re.compile(
    rf"(?:{markers.END_OF_STEP}|{markers.END_OF_ANSWER}|{markers.END_OF_OUTPUT}"
    rf"|{markers.END_OF_CODE}(?!\s*{markers.OUTPUT}))\n?|\Z"
)


class Rstar(Format):
    tuned_prompt = (
        f"{markers.USER}:\n{QUESTION}\n"
        f"{markers.ASSISTANT}: Let's think step by step and solve the problem with code."
    )
    stop = markers.STOPS
    fallback_stop = markers.FALLBACK_STOPS
    step_end = markers.END_OF_STEP
    opening = markers.CODE + "\n"
    markers = markers.MARKERS

    @property
    def bootstrap_prompt(self) -> str:
        return packaged_templates()["competition"]

    def parse(self, completion: Completion, after: Action) -> Step:
        body, opens_block = completion.text, after in (Action.ROOT, Action.RUN)
        if after is Action.RUN:
            body = body.lstrip()
            if not body.startswith(markers.CODE):
                return _parse_answer(completion, body)
            body = body.removeprefix(markers.CODE)

        code = _LEADING_BLANK_LINES.sub("", body).rstrip()
        stop = completion.stop
        if stop is None and completion.finish is Finish.STOP:  # One of the fallback stops.
            stop = markers.END_OF_STEP if code else markers.END_OF_CODE
        ends_block = stop in (markers.END_OF_CODE, markers.OUTPUT)
        if not code and (opens_block or not ends_block):
            raise MalformedStep("It is empty.")
        if markers.has_marker(code) or stop == markers.END_OF_ANSWER:
            raise MalformedStep("It has a marker in the wrong place.")
        if stop is None:
            raise MalformedStep(
                f"It does not end in {markers.END_OF_STEP} or {markers.END_OF_CODE}."
            )
        return Step(Action.RUN if ends_block else Action.STEP, code=code + "\n" if code else "")

    def transcript(self, text: str) -> list[Written]:
        ends = [end.end() for end in _END_OF_RECORDED_STEP.finditer(text)]
        texts = filter(str.strip, (text[start:end] for start, end in pairwise([0, *ends])))
        return [recorded_step(each, is_first=not index) for index, each in enumerate(texts)]

    def one_step(self, text: str, *, is_first: bool, is_last: bool) -> Written:
        if len(self.transcript(text)) != 1:
            raise MalformedStep("It is not one step in this format.")
        if not (is_last or _STOP.search(text)):
            text += markers.END_OF_STEP
        return recorded_step(text, is_first=is_first)

    def render(self, step: Step, after: Action) -> str:
        if step.action is Action.ANSWER:
            return f"{markers.ANSWER}{step.reasoning}{markers.END_OF_ANSWER}"
        code = step.code if after is Action.STEP else self.opening + step.code
        if step.action is Action.STEP:
            return f"{code}{markers.END_OF_STEP}\n"
        if step.output is None:
            return f"{code}{markers.END_OF_CODE}\n"
        output = f"{markers.OUTPUT}{step.output}{markers.END_OF_OUTPUT}"
        return f"{code}{markers.END_OF_CODE}\n{output}\n"

    def read(self, action: Action, text: str) -> Step:
        if action is Action.ANSWER:
            words = text.removeprefix(markers.ANSWER).removesuffix(markers.END_OF_ANSWER)
            return Step(action, words, is_last=True)
        code = _MARKER_LINE.sub("", text.partition(markers.END_OF_CODE)[0])
        output = _OUTPUT.search(text)
        return Step(action, code=code, output=output[1].strip() if output else None)


def _parse_answer(completion: Completion, body: str) -> Step:
    words = body.removeprefix(markers.ANSWER).strip()
    if (
        body.startswith(markers.ANSWER)
        and completion.finish is not Finish.LENGTH
        and completion.stop in (markers.END_OF_ANSWER, None)
        and not markers.has_marker(words)
    ):
        return Step(Action.ANSWER, words, is_last=True)
    form = f"{markers.ANSWER}...{markers.END_OF_ANSWER}"
    raise MalformedStep(f"What follows the output is not {form}.", Action.ANSWER)


def recorded_step(recorded: str, *, is_first: bool) -> Written:
    """A step as microsoft/rStar saves it: what its policy returned, and the output added to it."""
    stop = _STOP.search(recorded)
    output = _OUTPUT.match(recorded, max(recorded.find(markers.OUTPUT), 0))
    text = recorded[: stop.start()] if stop else recorded
    if is_first:  # Our search writes the opening marker for the model.
        text = text.split(markers.CODE, 1)[-1].lstrip(" ")
    said = Completion(text, Finish.STOP, stop[0]) if stop else Completion(text, Finish.END)
    return Written(said, output[1].strip() if output else None)
