"""Solutions in words: a step a line, and a last line that states the answer."""

import math
import re

from stepmine.formats import markers
from stepmine.formats.boxed import last_boxed
from stepmine.formats.protocol import Format, MalformedStep
from stepmine.formats.templates import QUESTION, packaged_templates
from stepmine.schemas.records import Action, Completion, Finish, Step

SUBQUESTION = "Sub-question:"
LAST_SUBQUESTION = f"{SUBQUESTION} Finally,"
SUBANSWER = "Sub-answer:"
REANSWER = "Worked again:"
CONDITIONS = "Conditions:"
ANSWER = "The answer is"

END_OF_LINE = ("\n",)
END_OF_SOLUTION = ("\n\n", "\nQuestion:")

_STATED = re.compile(r"\bthe (?:final )?answer is\b:?", re.IGNORECASE)
_SUM = re.compile(r"^[-+*/×÷^().,$\d\s=]+=")
_REMARK = re.compile(
    r"(?:,? (?:because|since)\b|, (?:as|which|so)\b|(?<=[\d$)}])\. +[A-Z]).*"
    r"|(?<=\d) \([-+*/×÷=.\d\s]+\)\.?\s*$"
)
_SENTENCE_END = re.compile(r"\n|[.!?](?= )")
_WORD = re.compile(r"\S+")


class Lines(Format):
    tuned_prompt = f"{markers.USER}:\n{QUESTION}\n{markers.ASSISTANT}: Let's think step by step.\n"
    stop = END_OF_LINE
    markers = markers.MARKERS
    runs_code = False

    @property
    def bootstrap_prompt(self) -> str:
        return packaged_templates("prose")["solve"]

    def parse(self, completion: Completion, after: Action) -> Step:
        return parse_action(Action.LINE, "", completion)

    def render(self, step: Step, after: Action) -> str:
        return step.reasoning

    def read(self, action: Action, text: str) -> Step:
        return Step(action, text)


def parse_action(action: Action, lead: str, completion: Completion) -> Step:
    """Read what a model wrote after `lead`. A step that states an answer ends its solution."""
    written = lead + completion.text
    text, answer = up_to_answer(written)
    # A line that the limit has cut may end in half an answer.
    goes_on = answer and written.lstrip().count("\n") >= text.count("\n")
    if completion.finish is Finish.LENGTH and not goes_on:
        error = "It is cut off."
    elif not completion.text.strip():
        error = "It is empty."
    elif markers.has_marker(text) or text.startswith("Question:"):
        error = "It holds a marker, or begins a new question."
    elif action is Action.REST and answer is None:
        error = f'It does not say "{ANSWER} ...".'
    else:
        return Step(action, text, is_last=answer is not None, answer=answer)
    raise MalformedStep(error, action, written)


def stated_answer(line: str) -> str | None:
    """What follows the last "The answer is", without a sum before it or remarks after it."""
    *before, said = _STATED.split(line)
    answer = last_boxed(said) or _SUM.sub("", _REMARK.sub("", said)).strip().removesuffix(".")
    return answer if before and answer else None


def up_to_answer(text: str) -> tuple[str, str | None]:
    """The lines up to the first that states an answer, or all of them; and that answer."""
    kept, answer = "", None
    for line in filter(None, map(str.strip, text.split("\n"))):
        kept += line + "\n"
        if answer := stated_answer(line):
            break
    return kept, answer


def masked(solution: str, shown: tuple[float, float], draw: float) -> str:
    """The first words of a solution: a share of them within `shown`, set by a draw from 0 to 1.

    It stops short of the sentence that states the answer, even if that leaves less.
    """
    ends = [word.end() for word in _WORD.finditer(solution)]
    fewest = math.ceil(round(shown[0] * len(ends), 9))
    most = math.floor(round(shown[1] * len(ends), 9))
    count = min(most, fewest + int(draw * (most - fewest + 1)))
    cut = ends[count - 1] if count else 0
    if stated := _STATED.search(solution):
        before = _SENTENCE_END.finditer(solution, 0, stated.start() + 1)
        cut = min(cut, max((each.end() for each in before), default=0))
    # A model would take a trailing space for the start of no word that it knows.
    return solution[:cut].rstrip(" ")
