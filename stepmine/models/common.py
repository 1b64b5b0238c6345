"""The parts of the policy contract that every back end shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepmine.schemas.records import Completion, SampleRequest

MESSAGE = "STEPMINE0MESSAGE"
"""Stands for the user's message when a chat template is rendered."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a policy spec resolves to."""

    model: str
    revision: str | None = None
    """The commit of the weights, where it can be known."""


def first_stop(text: str, stops: Sequence[str]) -> tuple[int, str] | None:
    """The position of the earliest stop string in `text`, and the string."""
    found = [(at, stop) for stop in stops if (at := text.find(stop)) >= 0]
    return min(found, key=lambda match: match[0], default=None)


def draws(request: SampleRequest) -> int:
    """How many samples are worth computing. At temperature 0 all are alike."""
    return request.n if request.temperature > 0 else 1


def filled(completions: list[Completion], n: int) -> list[Completion]:
    """Make `n` completions of `draws` ones. The copies cost nothing, and count no tokens."""
    if len(completions) == n:
        return completions
    copy = replace(completions[0], generated_tokens=0, prompt_tokens=0, cached_tokens=0)
    return completions + [copy] * (n - len(completions))
