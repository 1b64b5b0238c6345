"""Prompts. One function renders them for search, export and training."""

from importlib.resources import files

from stepmine.prompts.markers import ASSISTANT, USER

QUESTION = "{question}"
"""Where a template takes the question. It is the only field; other braces are plain text."""

TUNED = (
    f"{USER}:\n{QUESTION}\n{ASSISTANT}: Let's think step by step and solve the problem with code."
)


def packaged_templates() -> dict[str, str]:
    """The bootstrap templates that ship with stepmine, by name.

    In each the question comes last, so that the instruction and examples stay in the prefix cache.
    """
    return {
        file.name.removesuffix(".txt"): file.read_text(encoding="utf-8")
        for file in (files(__package__) / "bootstrap").iterdir()
        if file.name.endswith(".txt")
    }


def render(template: str, question: str, steps: str = "") -> str:
    """The text that a model is given: the question in its template, then the steps so far."""
    return template.replace(QUESTION, question) + steps
