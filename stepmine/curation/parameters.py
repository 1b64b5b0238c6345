"""A recipe's parameters: their types, and their values as SQL."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from stepmine.curation.views import quote
from stepmine.labeling.flags import FLAGS
from stepmine.schemas.errors import UsageError
from stepmine.schemas.records import Aggregation

Value = bool | int | float | str | list[str] | None


def _words(*choices: str) -> tuple[Any, str]:
    """A list that may hold only these words, so that a misspelt one is an error."""
    word: Any = Literal[choices]
    return list[word], f"a list of words, any of {', '.join(choices)}"


TYPES: dict[str, tuple[Any, str]] = {
    "int": (Annotated[int, Field(ge=0, lt=2**63)], "a whole number from 0"),
    "float": (FiniteFloat, "a number"),
    "bool": (bool, "true or false"),
    "text": (str, "text"),
    "aggregation": (Aggregation, f"one of {', '.join(get_args(Aggregation))}"),
    "review_rule": (Literal["veto", "agree", "ignore"], "one of veto, agree, ignore"),
    "texts": (list[str], "a list of words"),
    "flags": _words(*FLAGS),
    "label_sources": _words("gold", "consensus"),
    "difficulties": _words("easy", "medium", "hard"),
    "pair_kinds": _words("step", "final"),
}
"""Each type's annotation for pydantic, and its description for the user."""


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: Value

    def read(self, value: object) -> Value:
        """Check a value, which may be written as on a command line: `4`, `null`, `easy,hard`."""
        kind, description = TYPES[self.type]
        adapter: TypeAdapter[Value] = TypeAdapter(kind | None if self.default is None else kind)
        try:
            if get_origin(kind) is list:
                return adapter.validate_python(_split(value) if isinstance(value, str) else value)
            if isinstance(value, str) and self.type not in ("text", "aggregation", "review_rule"):
                return adapter.validate_json(value.lower(), strict=True)
            return adapter.validate_python(value, strict=True)
        except ValidationError:
            raise UsageError(
                f"The parameter {self.name} takes {description}, not {value!r}."
            ) from None


def _split(words: str) -> list[str]:
    return [word for each in words.strip("[]").split(",") if (word := each.strip("'\" "))]


def literal(value: Value) -> str:
    """A value as an SQL expression."""
    match value:
        case str():
            return quote(value)
        case list():
            return f"[{', '.join(map(quote, value))}]" if value else "[]::VARCHAR[]"
        case int() | float() if value < 0:
            return f"({value})"  # After a minus sign, a second one would start a comment.
        case _:
            return json.dumps(value)
