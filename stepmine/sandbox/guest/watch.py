"""The server's side of a running program: enforcing its limits, and reading its result."""

import fcntl
import os
from collections.abc import Callable
from typing import Any

from . import scratch
from .meter import Meter
from .settings import MAX_THREADS, MAX_WRITTEN_BYTES, REPLAY_SLACK, Settings
from .shared_state import COMPLETE, RUNNING, SharedState

Reply = dict[str, Any]
Stop = tuple[str, str]
"""The status and the error of a program that did not report its own."""

TOO_MANY_FILES = ("too_much_output", "the step wrote too many files or bytes")
_DIGEST_SECONDS = 1.0
_COSTLY_SECONDS = 0.1


class Watch:
    """Make it before the fork, so that the child has its `state` and its `output`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.state = SharedState()
        self.output = os.memfd_create("stdout")
        self.clear_output()
        self.ticks = 0
        """How many passed while the last program ran."""
        self._costly = 0

    def clear_output(self) -> None:
        os.ftruncate(self.output, 0)
        os.lseek(self.output, 0, os.SEEK_SET)
        fcntl.fcntl(self.output, fcntl.F_SETFL, os.O_APPEND)

    def close(self) -> None:
        os.close(self.output)
        self.state.close()

    def follow(self, pid: int, last: int, has_ended: Callable[[], bool]) -> Stop | None:
        """Wait until the program ends or breaks a limit. `has_ended` waits for one tick."""
        meter, stage, self.ticks, self._costly = None, (0, False), 0, 0
        while not has_ended():
            self.ticks += 1
            now = (min(self.state.step, last), self.state.phase != RUNNING)
            if meter is None or now > stage:
                meter, stage = Meter(pid), now
            meter.tick()
            step, is_decided = stage
            if meter.seconds >= _COSTLY_SECONDS and not is_decided:
                self._costly = step + 1
            if broken := self._broken_limit(meter, replayed=step < last, decided=is_decided):
                return broken
        return None

    def reply(self, stopped: Stop | None, last: int, *, left_files: bool) -> Reply:
        """`costly` in it is the number of steps up to the last one that took long."""
        state, settings = self.state, self._settings
        text = state.read().decode(errors="replace")
        status, error = stopped or (state.status, "" if state.status == "ok" else text)
        printed = os.fstat(self.output).st_size if stopped else state.printed
        if printed > settings.max_output_bytes:
            status = "too_much_output"
            error = f"the step printed more than {settings.max_output_bytes} bytes"
        elif status == "memory":
            error = f"MemoryError: the program needs more than {settings.memory_mb} MB"
        if status != "ok" and state.step < last:
            return {"status": status, "error": f"earlier step {state.step + 1} failed: {error}"}
        stdout = os.pread(self.output, min(printed, settings.max_output_bytes), 0)
        reply: Reply = {"status": status, "error": error, "stdout": stdout.decode(errors="replace")}
        if status == "ok" and state.phase == COMPLETE and not left_files:
            reply["variables"] = text
        if self._costly:
            reply["costly"] = self._costly
        return reply

    def _broken_limit(self, meter: Meter, replayed: bool, decided: bool) -> Stop | None:
        allowed = self._settings.timeout_seconds * (REPLAY_SLACK if replayed else 1)
        if os.fstat(self.output).st_size > self._settings.max_output_bytes:
            return "too_much_output", ""
        if meter.written() > MAX_WRITTEN_BYTES or scratch.overfull():
            return TOO_MANY_FILES
        if meter.threads > MAX_THREADS:
            return "killed", f"the step started more than {MAX_THREADS} threads"
        if meter.seconds > (_DIGEST_SECONDS if decided else allowed):
            return "timeout", f"the step ran for more than {allowed:g} s"
        return None
