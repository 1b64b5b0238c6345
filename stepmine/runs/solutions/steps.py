"""One solution as the steps of a format, checked before any of it is run."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stepmine.formats import Format, MalformedStep, Written
from stepmine.problems.rows import Reason, Rejection, encodable, is_blank
from stepmine.runs.imports.regrow import MAX_STEPS
from stepmine.runs.solutions.messages import Turn, turns
from stepmine.runs.solutions.shapes import is_messages, is_strings
from stepmine.schemas.records import Action, Completion, Finish, Step

_MAX_LINES = 20_000
_END_TOKENS = re.compile(r"(?:<\|(?:im_end|endoftext|eot_id|end)\|>|</s>|<｜end▁of▁sentence｜>)\Z")
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,9}(?:\.0*)?")
_BLANK_LINES = re.compile(r"\n\s*\n")


@dataclass(frozen=True)
class Solution:
    steps: Sequence[Written]
    first_error: int | None
    position: int
    """Its place among its row's solutions."""
    file_digest: str

    @property
    def digest(self) -> str:
        texts = [(said.thinking, said.text, output) for said, output in self.steps]
        return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


def read_steps(format: Format, given: Any, first_error: Any) -> tuple[list[Written], int | None]:
    """The steps of a text, a list of steps or a chat, and its first error. Raises Rejection."""
    if is_blank(given):
        raise Rejection(Reason.NO_SOLUTION, "it is empty")
    try:
        written = cut(format, given)
    except MalformedStep as fault:
        raise Rejection(Reason.MALFORMED, _as_detail(fault)) from None
    if not written:
        raise Rejection(Reason.NO_SOLUTION, "the model says nothing in it")
    steps = _parsed(format, written)
    error = _first_error(first_error, steps)
    if error not in (None, -1) and isinstance(given, str):
        _check_paragraphs(given, steps)
    if not _ends(steps[-1]) and not is_strings(given):
        with suppress(MalformedStep):  # A format may let a model end its turn after its code.
            steps.append(format.parse(silence := Completion("", Finish.END), steps[-1].action))
            written.append(Written(silence))
    if not _ends(steps[-1]):
        raise Rejection(Reason.UNFINISHED, "it stops before the step that would give its answer")
    if len(written) > MAX_STEPS:
        raise Rejection(Reason.TOO_LARGE, f"it has more than {MAX_STEPS} steps")
    return written, error


def cut(format: Format, given: Any) -> list[Written]:
    """Its steps, which may not parse. Raises Rejection or MalformedStep."""
    if isinstance(given, str):
        return format.transcript(_clean(given))
    if is_messages(given):
        return [step for turn in turns(given) for step in _turn_steps(format, turn)]
    if not is_strings(given):
        detail = f"it is a {type(given).__name__}, and not a text, a list of steps or messages"
        raise Rejection(Reason.NO_SOLUTION, detail)
    steps = []
    for at, text in enumerate(given):
        try:
            text = _clean(text or "")
            steps.append(format.one_step(text, is_first=not at, is_last=at == len(given) - 1))
        except MalformedStep as fault:
            raise Rejection(Reason.MALFORMED, f"step {at}: {_as_detail(fault)}") from None
    return steps


def _turn_steps(format: Format, turn: Turn) -> list[Written]:
    words, thinking = _clean(turn.words), _clean(turn.thinking)
    if turn.code is None:
        step = Step(Action.TEXT, words, thinking=thinking)
        text = format.render(step, Action.ROOT) if thinking else words
        return format.transcript(text) if turn.output is None else _answered(format, text, turn)
    if not (format.conversational and format.runs_code):
        detail = "it calls a tool, which this format cannot hold; use tool_calls or fenced"
        raise Rejection(Reason.MALFORMED, detail)
    lead = f"{words}\n" if words else ""
    step = Step(Action.CELL, lead, _clean(turn.code).rstrip() + "\n", thinking=thinking)
    *earlier, cell = format.transcript(format.render(step, Action.ROOT))
    return [*earlier, Written(cell.completion, turn.output and _clean(turn.output))]


def _answered(format: Format, text: str, turn: Turn) -> list[Written]:
    """The steps of a turn whose code is in its text, and whose output is the next message."""
    steps, output = format.transcript(text), _clean(turn.output or "")
    joined = format.transcript(f"{text}\n{output}")
    if steps and len(joined) == len(steps) and joined[-1].output is not None:
        return joined  # The message has the format's own marks of an output.
    if turn.is_answered_by_user:
        detail = "the user speaks again after the model, so it is not one solution"
        raise Rejection(Reason.MALFORMED, detail)
    if not steps:
        raise Rejection(Reason.MALFORMED, "it has an output with no code before it")
    return [*steps[:-1], Written(steps[-1].completion, output)]


def _clean(text: str) -> str:
    """With plain line ends, and without the token with which the model ended its turn."""
    if "\0" in text or encodable(text) != text:
        raise Rejection(Reason.BROKEN, "it holds bytes that are not text; save the file as UTF-8")
    if text.count("\n") > _MAX_LINES:
        raise Rejection(Reason.TOO_LARGE, f"it has a text of more than {_MAX_LINES:,} lines")
    text = text.replace("\r\n", "\n")
    end = _END_TOKENS.search(text.rstrip())
    return text[: end.start()] if end else text


def _parsed(format: Format, written: Sequence[Written]) -> list[Step]:
    steps: list[Step] = []
    for at, (completion, output) in enumerate(written):
        if steps and _ends(steps[-1]):
            detail = f"in this format step {at - 1} ends the solution, and more follows"
            raise Rejection(Reason.MALFORMED, detail)
        try:
            steps.append(format.parse(completion, steps[-1].action if steps else Action.ROOT))
        except MalformedStep as fault:
            raise Rejection(Reason.MALFORMED, f"step {at}: {_as_detail(fault)}") from None
        if output is not None and steps[-1].action not in (Action.RUN, Action.CELL):
            raise Rejection(Reason.MALFORMED, f"step {at} has an output, and no code to print it")
    return steps


def _ends(step: Step) -> bool:
    return step.is_last or step.action is Action.ANSWER


def _first_error(cell: Any, steps: Sequence[Step]) -> int | None:
    if is_blank(cell):
        return None
    if not _WHOLE_NUMBER.fullmatch(text := str(cell).strip()):
        detail = f"its first error, {text[:40]!r}, is not a step's number from 0, nor -1"
    elif not -1 <= (error := int(float(text))) < len(steps):
        detail = f"its first error is {error}, and its steps count from 0 to {len(steps) - 1}"
    elif error >= 0 and steps[error].action is Action.THINK:
        detail = f"its first error, step {error}, is thinking, which takes no such label"
    else:
        return error
    raise Rejection(Reason.BAD_FIRST_ERROR, detail)


def _check_paragraphs(text: str, steps: Sequence[Step]) -> None:
    """Whoever numbered the paragraphs of a text may not have kept a heading with its body."""
    counted = len(_BLANK_LINES.split(text.strip()))
    if counted not in (1, len(steps)) and all(step.action is Action.TEXT for step in steps):
        detail = (
            f"its {counted} paragraphs make {len(steps)} steps, so its first error could be either "
            "of two; give the solution as a list of steps"
        )
        raise Rejection(Reason.BAD_FIRST_ERROR, detail)


def _as_detail(fault: MalformedStep) -> str:
    text = str(fault).removesuffix(".")
    return text[:1].lower() + text[1:]
