"""The form in which a run's model was asked, which is the form that it is trained in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from stepmine.curation.scope import SOURCE_RUNS
from stepmine.curation.views import Connection
from stepmine.formats import FORMATS, Format
from stepmine.formats.templates import render
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.records import Message, opening_messages
from stepmine.store.manifests import IMPORT

Run = tuple[int | None, str | None]
"""A round, and the name of a run in it."""


class Form(StrEnum):
    TUNED = "text under the tuned prompt"
    TEXT = "plain text"
    TEXT_WITH_OUTPUT = "plain text with output inside it"
    CHAT = "chat"
    CHAT_WITH_OUTPUT = "chat with output inside the reply"
    TOOL_CALLS = "chat with tool calls"


@dataclass(frozen=True)
class Asking:
    """How a run in a conversational format put its questions."""

    forms: tuple[Form, ...]
    """Those that can hold its examples, the best first."""
    prompt: str
    """The template of the text that the model continued, or with `api: chat` of `message`."""
    message: str
    """The template of the user's message."""
    system: str | None
    template_arguments: Mapping[str, Any]

    def opening_messages(self, question: str, passages: Sequence[str]) -> list[Message]:
        return opening_messages(self.system, render(self.message, question, "", passages))


@dataclass(frozen=True)
class Askings:
    """How the runs of an export asked. With none, its examples have the tuned prompt."""

    by_run: Mapping[Run, Asking | None] = field(default_factory=dict)
    """None stands for a run whose format is not conversational."""
    shared: Asking | None = None
    """For rows that do not name their run."""

    def of(self, round: int | None, run: str | None) -> Asking | None:
        return self.shared or self.by_run.get((round, run))

    def common_forms(self) -> list[Form]:
        """The forms that hold every run's examples, the best first. Raises if there is none."""
        forms = {run: own.forms if own else (Form.TUNED,) for run, own in self.by_run.items()}
        first = next(iter(forms.values()), (Form.TUNED,))
        if common := [form for form in first if all(form in own for own in forms.values())]:
            return common
        found = "; ".join(f"{run} is {own[0]}" for (_, run), own in forms.items())
        raise UsageError(
            f"These runs need different columns: {found}. Export one at a time with "
            "--run or --round, and train on it with --data."
        )


def find_askings(
    connection: Connection, query: str, manifests: Sequence[Mapping[str, Any]], names_runs: bool
) -> Askings:
    """Of the runs behind a query's rows. Unless it `names_runs`, those are all that it reads."""
    own = f"SELECT DISTINCT TRY_CAST(round AS INTEGER), run::VARCHAR FROM ({query}) ORDER BY ALL"
    by_run = {(each["round"], each["run"]): each for each in manifests}
    runs = connection.sql(own if names_runs else f"{SOURCE_RUNS} ORDER BY ALL").fetchall()
    found = {run: _asking(by_run[run]) if run in by_run else None for run in runs}
    if not any(found.values()):
        return Askings()
    if names_runs:
        return Askings(found)
    first, *others = found.values()
    if any(each != first for each in others):
        raise UsageError(
            "The runs differ in their formats or prompts, and the recipe's rows do not belong "
            "to one run each. Export one with --run or --round."
        )
    return Askings(found, first)


def _asking(manifest: Mapping[str, Any]) -> Asking | None:
    format = FORMATS.find(manifest["job"]["policy"]["format"]).create()
    if not format.conversational:
        return None
    spec, prompt = PolicySpec(**manifest["job"]["policy"]), manifest["prompt"]
    forms = _forms(format, spec, is_imported=manifest["kind"] == IMPORT)
    message = manifest.get("message", prompt)
    return Asking(forms, prompt, message, spec.system, spec.template_arguments)


def _forms(format: Format, spec: PolicySpec, *, is_imported: bool) -> tuple[Form, ...]:
    """Imported solutions were not searched in any form, so either can hold them."""
    if format.tools:
        return (Form.TOOL_CALLS,)
    chat = Form.CHAT_WITH_OUTPUT if format.runs_code else Form.CHAT
    text = Form.TEXT_WITH_OUTPUT if format.runs_code else Form.TEXT
    if is_imported:
        return (chat, text) if spec.is_chat else (text, chat)
    if spec.api == "chat":
        return (chat,)
    return (chat, text) if spec.chat_template else (text,)
