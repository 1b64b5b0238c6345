"""A recipe's parameters: their types, and their values as SQL."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from stepmine.curation.views import quote
from stepmine.labeling.flags import FLAGS
from stepmine.schemas.errors import UsageError
from stepmine.schemas.records import Aggregation

Value = bool | int | float | str | list[str] | None

_SCALARS: dict[str, tuple[Any, str]] = {
    "int": (Annotated[int, Field(ge=0, lt=2**63)], "a whole number from 0"),
    "float": (FiniteFloat, "a number"),
    "bool": (bool, "true or false"),
    "text": (str, "text"),
    "aggregation": (Aggregation, f"one of {', '.join(get_args(Aggregation))}"),
}
_LISTS: dict[str, tuple[str, ...]] = {
    "texts": (),
    "flags": FLAGS,
    "label_sources": ("gold", "consensus"),
    "difficulties": ("easy", "medium", "hard"),
    "pair_kinds": ("step", "final"),
}
"""The words that each type of list may hold, so that a misspelt one is an error."""

TYPES = (*_SCALARS, *_LISTS)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: Value
    doc: str

    def read(self, value: object) -> Value:
        """Check a value, which may be written as on a command line: `4`, `null`, `easy,hard`."""
        if self.type in _LISTS:
            return self._read_list(value)
        kind, description = _SCALARS[self.type]
        adapter: TypeAdapter[Value] = TypeAdapter(kind | None if self.default is None else kind)
        try:
            if isinstance(value, str) and self.type not in ("text", "aggregation"):
                return adapter.validate_json(value.lower(), strict=True)
            return adapter.validate_python(value, strict=True)
        except ValidationError:
            raise UsageError(
                f"The parameter {self.name} takes {description}, not {value!r}."
            ) from None

    def _read_list(self, value: object) -> list[str]:
        if isinstance(value, str):
            value = [word for each in value.strip("[]").split(",") if (word := each.strip("'\" "))]
        if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
            raise UsageError(f"The parameter {self.name} takes a list of words, not {value!r}.")
        choices = _LISTS[self.type]
        if choices and (unknown := [each for each in value if each not in choices]):
            raise UsageError(
                f"The parameter {self.name} takes any of {', '.join(choices)}; not {unknown[0]!r}."
            )
        return list(value)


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
