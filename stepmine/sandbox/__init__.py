"""Confined execution of model-written steps."""

from stepmine.sandbox.pool import available_cores, open_sandbox

__all__ = ["available_cores", "open_sandbox"]
