"""Paragraphs and `python` fences, each answered by an `output` fence, as ToRA and Qwen2.5-Math
write them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from textwrap import dedent
from typing import Any

from stepmine.formats import thinking
from stepmine.formats.paragraphs import paragraphs
from stepmine.formats.prose import BOX_IT, Prose
from stepmine.formats.protocol import MalformedStep, Written
from stepmine.schemas.records import Action, Completion, Finish, Step

_FENCE = "```"
_PYTHON, _OUTPUT = f"{_FENCE}python\n", f"{_FENCE}output"
_OPENING = re.compile(r"```[ \t]*(?:python3?|py)[ \t\r]*\n", re.IGNORECASE)
_CLOSING = re.compile(r"^[ \t]*```|```[ \t\r]*$", re.MULTILINE)
_STATED_OUTPUT = re.compile(r"```[ \t]*output", re.IGNORECASE)
_RESULT = re.compile(r"(?<=\n```\n)```output\n(.*?)\n```\n", re.DOTALL)
_RECORDED = re.compile(
    r"\s*```[ \t]*output[ \t]*\n?(.*?)(?:```[ \t]*$\n?|\Z)",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
"""An output fence as any executor may have written it."""


class Fenced(Prose):
    instruction = (
        "Reason step by step. To compute something, write Python in a ```python block. It is run, "
        f"and you are shown what it prints. {BOX_IT}"
    )
    stop = (_OUTPUT,)
    runs_code = True
    needs_continuation = True
    defaults: Mapping[str, Any] = {
        "search.max_depth": 64,
        "policy.max_step_tokens": 2048,
        "search.token_budget": 65536,
        "sandbox.max_output_bytes": 1 << 20,
    }

    @property
    def reserved(self) -> tuple[str, ...]:
        return _FENCE, thinking.THINK, thinking.END_OF_THINK, "<|"

    def _pieces(self, reply: str) -> list[str]:
        """They end with the first cell. What a model writes after that, it wrote unseen."""
        opening = _OPENING.search(reply)
        if not opening:
            return paragraphs(reply)
        *earlier, lead = paragraphs(reply[: opening.start()] + _FENCE)
        return [*earlier, lead.removesuffix(_FENCE) + reply[opening.start() :]]

    def transcript(self, text: str) -> list[Written]:
        """Code in the thinking was never run, so it is no cell."""
        steps, start = list[Written](), 0
        while text[start:].strip():
            cell, end = _next_cell(text, start)
            *earlier, last = self.split(cell.completion, end - start + 2)
            steps += [*map(Written, earlier), Written(last, cell.output)]
            start = end
        return steps

    def one_step(self, text: str, *, is_first: bool, is_last: bool) -> Written:
        cell, end = _next_cell(text, 0)
        if text[end:].strip():
            raise MalformedStep("It goes on after its code and output, where a step must end.")
        if cell.completion.finish is Finish.STOP:
            return cell
        return super().one_step(text, is_first=is_first, is_last=is_last)

    def parse(self, completion: Completion, after: Action) -> Step:
        if completion.finish is Finish.LENGTH:
            raise MalformedStep("It is cut off.", Action.TEXT)
        if after is Action.CELL and not (completion.text.strip() or completion.stop):
            return Step(Action.TEXT, is_last=True)  # It boxed its answer before a last check.
        thought, reply = thinking.separate(completion)
        opening = _OPENING.search(reply)
        words = reply[: opening.start()] if opening else reply
        if _STATED_OUTPUT.search(words) or (not opening and completion.stop == _OUTPUT):
            raise MalformedStep("It states an output, with no Python before it.", Action.TEXT)
        if not opening:
            return self._words(completion, after, thought, words)
        self._check(after, thought, words)
        closing = _CLOSING.search(reply, opening.end())
        if not closing and completion.finish is not Finish.STOP:
            raise MalformedStep("Its Python block is not closed.", Action.CELL)
        code = reply[opening.end() : closing.start() if closing else None]
        if not (code := dedent(code.replace("\r\n", "\n")).rstrip()):
            raise MalformedStep("Its Python block is empty.", Action.CELL)
        return Step(Action.CELL, words.rstrip(" \t"), code + "\n", thinking=thought)

    def render(self, step: Step, after: Action) -> str:
        cell = f"{_PYTHON}{step.code}{_FENCE}\n" if step.action is Action.CELL else ""
        output = "" if step.output is None else f"{_OUTPUT}\n{step.output}\n{_FENCE}\n"
        return super().render(step, after) + cell + output

    def read(self, action: Action, text: str) -> Step:
        step = super().read(action, text)
        if action is not Action.CELL:
            return step
        words, _, cell = step.reasoning.partition(_PYTHON)
        code, output = cell.partition(f"\n{_FENCE}\n")[0] + "\n", _RESULT.search(cell)
        return replace(step, reasoning=words, code=code, output=output[1] if output else None)

    def output_spans(self, text: str) -> list[tuple[int, int]]:
        """The model writes the fence's first line, which is where sampling stops."""
        start = len(text) - len(thinking.read(text)[1])
        return [(m.start() + len(_OUTPUT), m.end()) for m in _RESULT.finditer(text, start)]


def _next_cell(text: str, start: int) -> tuple[Written, int]:
    """All from `start` to the end of the next cell, or else of the text; and where that is."""
    reply = start or max(text.find(thinking.END_OF_THINK), 0)
    opening = _OPENING.search(text, reply)
    closing = opening and _CLOSING.search(text, opening.end())
    if not closing:
        return Written(Completion(text[start:], Finish.END)), len(text)
    said = Completion(text[start : closing.end()], Finish.STOP, _OUTPUT)
    if result := _RECORDED.match(text, closing.end()):
        return Written(said, result[1].removesuffix("\n")), result.end()
    return Written(said), closing.end()
