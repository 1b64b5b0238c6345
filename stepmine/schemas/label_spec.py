"""The job's `label` section."""

from stepmine.schemas.spec import Spec


class LabelSpec(Spec):
    """How `stepmine label` looks for first errors."""
