"""What a running step has used, read from /proc at each tick.

A step is charged for its CPU time and for time in which it chose to sleep. Time spent waiting for
a CPU, for the disk, or in a paused machine is the host's, so load cannot cause a timeout.
"""

import os
from contextlib import suppress

from .settings import MAX_THREADS, STARVED_SECONDS, GuestFault

TICK_SECONDS = 0.02
_CLOCK_TICKS = os.sysconf("SC_CLK_TCK")
_STATE, _USER_TIME, _SYSTEM_TIME, _THREADS = 0, 11, 12, 17


class Meter:
    def __init__(self, pid: int) -> None:
        self._folder = f"/proc/{pid}"
        self._cpu: float | None = None
        self._starved = 0.0
        self.seconds = 0.0
        self.threads = 1

    def tick(self) -> None:
        """Account for one tick. The first only sets the baseline."""
        fields = _stat(self._folder)
        cpu = (int(fields[_USER_TIME]) + int(fields[_SYSTEM_TIME])) / _CLOCK_TICKS
        self.threads = int(fields[_THREADS])
        if self._cpu is not None:
            asleep = self.threads <= MAX_THREADS and self._asleep()
            charge = max(cpu - self._cpu, TICK_SECONDS if asleep else 0)
            self.seconds += charge
            self._starved = 0 if charge else self._starved + TICK_SECONDS
            if self._starved > STARVED_SECONDS:
                raise GuestFault(f"a step got no CPU time for {STARVED_SECONDS} s")
        self._cpu = cpu

    def written(self) -> int:
        """Bytes written to any descriptor; 0 on a kernel that does not count them."""
        try:
            return int(_read(f"{self._folder}/io").split()[3])
        except (OSError, IndexError):
            return 0

    def _asleep(self) -> bool:
        for thread in os.listdir(f"{self._folder}/task"):
            with suppress(OSError, IndexError):  # It has just ended.
                if _stat(f"{self._folder}/task/{thread}")[_STATE] in b"RD":
                    return False
        return True


def _stat(folder: str) -> list[bytes]:
    return _read(f"{folder}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(4096)
