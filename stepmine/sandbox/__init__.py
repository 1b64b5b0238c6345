"""Confined execution of model-written steps."""

from stepmine.sandbox.on_demand import OnDemandSandbox
from stepmine.sandbox.pool import available_cores, open_sandbox

__all__ = ["OnDemandSandbox", "available_cores", "open_sandbox"]
