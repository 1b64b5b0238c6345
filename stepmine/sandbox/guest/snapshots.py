"""The few snapshots that one server keeps."""

from collections import deque

from .confinement import Confinement
from .settings import Settings
from .snapshot import Snapshot, Unfit
from .watch import Reply

_MOST = 8
_MEMORY_SHARE = 0.25
"""Of `memory_mb`, for all of them together."""


class Snapshots:
    def __init__(self, settings: Settings, confinement: Confinement, host: int) -> None:
        self._settings, self._confinement, self._host = settings, confinement, host
        self._kept: dict[tuple[str, ...], Snapshot] = {}
        """The one that was used longest ago comes first."""
        self._unfit: deque[int] = deque(maxlen=1024)

    def run(self, steps: list[str], costly: int) -> Reply | None:
        """Run a program from a snapshot of its first steps. None if it must be run whole."""
        prefix = tuple(steps[:costly])
        if hash(prefix) in self._unfit:
            return None
        try:
            snapshot = self._kept.pop(prefix, None) or Snapshot(
                steps[:costly], self._settings, self._confinement, self._host
            )
        except Unfit:
            self._unfit.append(hash(prefix))
            return None
        try:
            reply = snapshot.run(steps[costly:])
        except Unfit:
            return None
        room = _MEMORY_SHARE * (self._settings.memory_mb << 20)
        if snapshot.bytes > room:
            snapshot.close()
            self._unfit.append(hash(prefix))
            return reply
        self._kept[prefix] = snapshot
        while len(self._kept) > _MOST or sum(each.bytes for each in self._kept.values()) > room:
            self._kept.pop(next(iter(self._kept))).close()
        return reply

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()
