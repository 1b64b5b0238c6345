"""Confined execution of model-written steps."""

from stepmine.sandbox.pool import open_sandbox

__all__ = ["open_sandbox"]
