"""The kinds of training example, told by a recipe's columns, and their text as a model sees it."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import Any

from stepmine.formats.templates import QUESTION, render

Row = Mapping[str, Any]
"""A recipe's row, with its run's `Format` under the key `format`.

Under `asking` is its run's `Asking`, or None if the example takes the tuned prompt.
"""


class Shape(StrEnum):
    PAIRS = "pairs"
    STEP_LABELS = "step labels"
    OUTCOME_LABELS = "outcome labels"
    VALUES = "values"
    SOLUTIONS = "solutions"
    PROMPTS = "prompts"


COLUMNS = {
    Shape.PAIRS: ("prefix", "chosen", "rejected"),
    Shape.STEP_LABELS: ("steps", "labels"),
    Shape.OUTCOME_LABELS: ("text", "label"),
    Shape.VALUES: ("text", "value"),
    Shape.SOLUTIONS: ("text",),
    Shape.PROMPTS: ("answers",),
}
"""What a recipe returns for each shape, besides `problem_id`. The first that fits counts."""


def shape_of(columns: Collection[str]) -> Shape | None:
    return next((shape for shape, needs in COLUMNS.items() if set(needs) <= set(columns)), None)


def continuations(row: Row, prefix: str, *texts: str) -> list[str]:
    """The prompt that the tuned policy is given after `prefix`, then what is left of each text.

    The search writes a solution's opening for the model, so it belongs to the prompt. The seam then
    falls after a newline; before the opening, tokenizers could merge characters across it.
    """
    opening = row["format"].opening
    if not prefix and all(text.startswith(opening) for text in texts):
        prefix, texts = opening, tuple(text.removeprefix(opening) for text in texts)
    template = row["asking"].prompt if row["asking"] else row["format"].tuned_prompt
    return [render(template, row["question"], prefix, row.get("passages", ())), *texts]


def question(row: Row) -> str:
    """With the passages that the solution was written with, as the tuned prompt has them."""
    return render(QUESTION, row["question"], passages=row.get("passages", ()))


def prompt(row: Row) -> str:
    return continuations(row, "")[0]


def solution(row: Row) -> list[str]:
    """The prompt and the completion."""
    return continuations(row, "", row["text"])


def pair(row: Row) -> list[str]:
    """The prompt, the chosen completion and the rejected one."""
    return continuations(row, row["prefix"], row["chosen"], row["rejected"])


def steps(row: Row) -> tuple[str, list[str]]:
    """The prompt and each step's completion."""
    start, first = continuations(row, "", row["steps"][0])
    return start, [first, *row["steps"][1:]]
