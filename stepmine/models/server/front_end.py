"""How busy a vLLM server's front end is: the process that handles requests, apart from the GPU."""

import re
import time
from contextlib import suppress

from stepmine.concurrency import together
from stepmine.models.server.endpoint import Endpoint, Fault, Refused, open_endpoints
from stepmine.schemas.model_specs import ModelSpec

_TIMEOUT_SECONDS = 10
_CPU_SECONDS = re.compile(rb"^process_cpu_seconds_total ([0-9.e+]+)$", re.MULTILINE)


async def cpu_seconds(endpoint: Endpoint) -> float | None:
    """What the front end has used since it started. None if the server does not say.

    vLLM says so unless it has several front ends. Another server's process may hold its engine too.
    """
    with suppress(Fault, Refused, ValueError):
        metrics = await endpoint.fetch("/metrics")
        if b"\nvllm:" in metrics and (found := _CPU_SECONDS.search(metrics)):
            return float(found[1])
    return None


class FrontEnds:
    """The front ends of one model's servers."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._last: dict[str, tuple[float, float]] = {}

    async def load(self) -> float | None:
        """The share of one core that the busiest has used since the last call, if any tells."""
        async with open_endpoints(self._spec, _TIMEOUT_SECONDS) as endpoints:
            readings = await together(map(self._read, endpoints))
        return max((load for load in readings if load is not None), default=None)

    async def _read(self, endpoint: Endpoint) -> float | None:
        if (used := await cpu_seconds(endpoint)) is None:
            return None
        now, before = time.monotonic(), self._last.get(endpoint.name)
        self._last[endpoint.name] = now, used
        if before is None or used < before[1]:  # It may have restarted.
            return None
        return (used - before[1]) / (now - before[0])
