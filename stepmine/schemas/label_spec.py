"""The job's `label` section."""

from pydantic import Field

from stepmine.schemas.spec import Count, Spec


class LabelSpec(Spec):
    """How `stepmine label` looks for first errors."""

    confidence: float = Field(default=0.85, gt=0.5, lt=1)
    completions: Count = 128
    patience: Count = 16
