"""Publishing one process's counters."""

import logging
import threading
import time
from collections.abc import Mapping

from stepmine.schemas.errors import StorageError
from stepmine.store.launches import Heartbeat, Launch

log = logging.getLogger(__name__)


class HeartbeatSender:
    def __init__(self, launch: Launch, process: str, gauges: Mapping[str, float] = {}) -> None:
        self._gauges = gauges
        self._launch = launch
        self._process = process
        self._started = time.time()
        self._latest: str | None = None
        self._lock = threading.Lock()

    def send(self, counts: Mapping[str, float]) -> str | None:
        """Publish the counters, and return why the launch should stop, if it should."""
        with self._lock:
            try:
                reason = self._launch.stop_reason()
                if reason is None or self._launch.exists():
                    beat = Heartbeat(self._started, time.time(), dict(counts), dict(self._gauges))
                    self._latest = self._launch.write_beat(self._process, beat, self._latest)
            except StorageError as error:
                # A lost beat costs nothing. If storage stays broken, the next commit says so.
                log.debug("%s", error)
                return None
        return reason
