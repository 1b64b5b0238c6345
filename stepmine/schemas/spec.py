"""What every section of a job file is made of."""

from enum import Enum, auto
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

T = TypeVar("T")


def not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected an integer, not true or false")
    return value


Count = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(not_boolean)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Mark(Enum):
    """How a setting bears on a run's identity. One with no mark may never change within a run."""

    OPERATIONAL = auto()
    """It leaves the results alone, or the run records what it stands for, such as a file's text."""
    RESUMABLE = auto()
    """Another value starts another evaluation, but a run that is resumed by name may change it."""


Operational = Annotated[T, Mark.OPERATIONAL]
Resumable = Annotated[T, Mark.RESUMABLE]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []
