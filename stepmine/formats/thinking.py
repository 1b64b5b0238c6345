"""A thinking model's thoughts, which come before its reply."""

import re

from stepmine.formats.protocol import MalformedStep
from stepmine.schemas.records import Action, Completion

THINK, END_OF_THINK = "<think>", "</think>"
_SPECIAL_TOKEN = re.compile(r"<\|\w+\|>")


def separate(completion: Completion) -> tuple[str, str]:
    """The thinking and the reply. Some chat templates open the thinking for the model."""
    thinking, closed, reply = completion.text.partition(END_OF_THINK)
    if completion.thinking or not closed:
        return completion.thinking.strip(), completion.text.lstrip("\n")
    return thinking.lstrip().removeprefix(THINK).strip(), reply.lstrip("\n")


def left_to_the_model(end_of_prompt: str) -> str:
    """Without an opening tag that a chat template adds, so that a solution holds all its tags."""
    is_open = end_of_prompt.rstrip().endswith(THINK)
    return end_of_prompt.rpartition(THINK)[0] if is_open else end_of_prompt


def check_words(*texts: str) -> None:
    """Refuse what is left of thinking that never ended, and a model's own control tokens."""
    for text in texts:
        if THINK in text or END_OF_THINK in text:
            raise MalformedStep(f"Its {THINK} and {END_OF_THINK} do not match.", Action.THINK)
        if token := _SPECIAL_TOKEN.search(text):
            raise MalformedStep(f"It holds the control token {token[0]}.", Action.TEXT)


def render(thinking: str) -> str:
    return f"{THINK}\n{thinking}\n{END_OF_THINK}\n\n" if thinking else ""


def read(text: str) -> tuple[str, str]:
    """The thinking that `render` put before a text, and the rest."""
    if not text.startswith(THINK):
        return "", text
    thinking, _, rest = text.removeprefix(f"{THINK}\n").partition(f"\n{END_OF_THINK}\n\n")
    return thinking, rest
