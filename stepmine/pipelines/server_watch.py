"""The driver's look at the policy's servers, for its heartbeat."""

import asyncio
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from stepmine.models.server.front_end import FrontEnds
from stepmine.schemas.model_specs import ModelSpec
from stepmine.store.launches import FRONT_END

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 16


@contextmanager
def watching(spec: ModelSpec | None) -> Iterator[Mapping[str, float]]:
    """A live view of the front ends' load. It stays empty for a model that no server reports on."""
    gauges, has_ended = dict[str, float](), threading.Event()

    def watch(front_ends: FrontEnds) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not has_ended.wait(pause):
            if (load := asyncio.run(front_ends.load())) is None:
                gauges.pop(FRONT_END, None)
            else:
                gauges[FRONT_END] = load
            pause = min(pause + 1, _LONGEST_PAUSE_SECONDS)

    if spec and spec.backend == "server":
        threading.Thread(target=watch, args=[FrontEnds(spec)], daemon=True).start()
    try:
        yield gauges
    finally:
        has_ended.set()
