"""Prompts. One function renders them for search, export and training."""

from collections.abc import Sequence
from importlib.resources import files

QUESTION = "{question}"
"""Where a template takes the question. It is the only field; other braces are plain text."""


def packaged_templates(kind: str = "bootstrap") -> dict[str, str]:
    """The `bootstrap` or `prose` templates that ship with stepmine, by name.

    In each the question comes last, so that the instruction and examples stay in the prefix cache.
    """
    return {
        file.name.removesuffix(".txt"): file.read_text(encoding="utf-8")
        for file in (files(__package__) / "prompts" / kind).iterdir()
        if file.name.endswith(".txt")
    }


def render(template: str, question: str, steps: str = "", passages: Sequence[str] = ()) -> str:
    """The text that a model is given: the question in its template, then the steps so far.

    Passages go above the question's line, where problems that share one share its cache.
    """
    before, _, after = template.partition(QUESTION)
    above, newline, label = before.rpartition("\n")
    quoted = "".join(f"Passage: {passage}\n" for passage in passages)
    return f"{above}{newline}{quoted}{label}{question}{after}{steps}"
