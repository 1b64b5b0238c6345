"""What a user may say about how to read problem files."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from stepmine.schemas.protocols import Task

Names = str | Sequence[str] | None
"""One column, several, or none."""
GoldIs = Literal["letter", "value", "index0", "index1"]
"""How a gold points at an option."""
GoldList = Literal["one", "any"]
"""Whether a list of golds is one answer in parts, or alternatives."""
Flags = dict[str, Any]
"""The values of some fields of `ReadOptions`."""
_MEANING = ("question", "answer", "options", "ignore", "gold_is", "gold_list")


@dataclass(frozen=True)
class ReadOptions:
    """What is left empty is detected."""

    task: Task | None
    """It judges the golds. With None, no golds are read."""
    question: tuple[str, ...] = ()
    answer: str | None = None
    name: str | None = None
    encoding: str | None = None
    options: tuple[str, ...] = ()
    """The column with all the options, or a column for each."""
    ignore: tuple[str, ...] = ()
    gold_is: GoldIs | None = None
    gold_list: GoldList | None = None
    columns: tuple[str, ...] = ()
    """The names for a table that has no header."""
    are_recalled: bool = False
    """Whether its `flags` are those of the file's last import."""

    @property
    def flags(self) -> Flags:
        """What was said about the meaning of the columns. It holds if the file is saved anew."""
        return {name: value for name in _MEANING if (value := getattr(self, name))}

    @property
    def recall_note(self) -> str:
        shown = " ".join(
            f"--{name.replace('_', '-')} {shlex.quote(each)}"
            for name, value in self.flags.items()
            for each in as_names(value)
        )
        return (
            f"It keeps the flags of its last import: {shown}. "
            "To replace them all, give others, such as --question."
        )

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that a file is said to have."""
        return (*self.question, *self.options, *filter(None, [self.answer]))


def as_names(names: Names) -> tuple[str, ...]:
    return tuple(filter(None, [names] if isinstance(names, str) else names or ()))
