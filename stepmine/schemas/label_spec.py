"""The job's `label` section."""

from pydantic import Field

from stepmine.schemas.spec import Count, Resumable, Spec


class LabelSpec(Spec):
    """How `stepmine label` looks for first errors. Other values go on from the same evidence."""

    confidence: Resumable[float] = Field(default=0.9, gt=0.5, lt=1)
    """What a label needs at first."""
    min_confidence: Resumable[float] = Field(default=0.6, gt=0.5, lt=1)
    """What that has fallen to once a solution has had all its `completions`."""
    completions: Resumable[Count] = 128
    patience: Resumable[Count] = 24
    """How many completions of the question alone may fail before a problem is given up."""
