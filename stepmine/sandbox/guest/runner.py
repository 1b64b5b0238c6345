"""A confined child process that runs programs, and the server's enforcement of its limits."""

import fcntl
import gc
import marshal
import os
import select
import signal
import sys
from typing import Any, NoReturn

from . import program, scratch
from .confinement import Confinement
from .meter import TICK_SECONDS, Meter
from .settings import (
    MAX_DESCRIPTORS,
    MAX_THREADS,
    MAX_WRITTEN_BYTES,
    REPLAY_SLACK,
    GuestFault,
    Settings,
)
from .shared_state import COMPLETE, RUNNING, SharedState

Reply = dict[str, Any]

_CONFINED, _NEXT = b"+", b"."
_DIGEST_SECONDS = 1.0
_PROGRAMS_PER_RUNNER = 2000
_TOO_MANY_FILES = ("too_much_output", "the step wrote too many files or bytes")


class Runner:
    """Runs one program and ends; or, if `reusable`, one pure program after another."""

    def __init__(
        self, settings: Settings, confinement: Confinement, host: int, *, reusable: bool
    ) -> None:
        self._settings, self._confinement, self._host = settings, confinement, host
        self._reusable = reusable
        self._pid = 0
        self._programs = 0
        self._left_files = False

    def run(self, steps: list[str]) -> Reply:
        """Raises GuestFault, or EOFError if the host hangs up meanwhile."""
        if not self._pid:
            self._fork(steps)
        spent = True
        try:
            if self._reusable:
                self._state.request(marshal.dumps(steps))
                os.write(self._to_child, _NEXT)
            stopped, quick = self._watch(len(steps) - 1)
            if not (self._reusable and quick):
                stopped = self._end(stopped)
            reply = self._reply(stopped, len(steps) - 1)
            self._programs += 1
            # A slow program, or one that ran out of memory, may have fragmented the heap.
            worn = reply["status"] == "memory" or self._programs >= _PROGRAMS_PER_RUNNER
            spent = worn or not self._pid
            return reply
        finally:
            if spent:
                self._release()
            else:
                os.ftruncate(self._output, 0)

    def close(self) -> None:
        if self._pid:
            self._release()

    def _fork(self, steps: list[str]) -> None:
        self._state, self._programs = SharedState(), 0
        self._output = os.memfd_create("stdout")
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        self._from_child, to_server = os.pipe()
        from_server, self._to_child = os.pipe()
        address_space = self._confinement.address_space()
        self._pid = os.fork()
        if not self._pid:
            self._serve(steps, address_space, to_server, from_server)
        self._state.hide_from_forks()
        os.close(to_server)
        os.close(from_server)
        self._events = select.poll()
        self._events.register(self._host, select.POLLIN)
        # A step can write to this pipe, so only its closing counts unless programs are pure.
        self._events.register(self._from_child, select.POLLIN if self._reusable else 0)
        if self._reusable:
            self._check_confined()

    def _serve(
        self, steps: list[str], address_space: int, to_server: int, from_server: int
    ) -> NoReturn:
        """Runs in the child: confine it, run its programs, and exit."""
        leave = os._exit
        try:
            try:
                os.dup2(self._output, 1)
                self._confinement.enter(address_space)
                os.closerange(3, to_server)
                os.closerange(to_server + 1, from_server if self._reusable else MAX_DESCRIPTORS)
                os.closerange(from_server + 1, MAX_DESCRIPTORS)
            except Exception as error:
                os.write(to_server, str(error).encode())
                raise
            os.write(to_server, _CONFINED)
            if not self._reusable:
                program.run(steps, self._state, self._settings, pure=False)
                leave(0)
            gc.freeze()
            while os.read(from_server, 1):
                program.run(
                    marshal.loads(self._state.read()), self._state, self._settings, pure=True
                )
                vars(sys.modules["__main__"]).clear()
                gc.collect()
                os.write(to_server, _NEXT)
        finally:
            leave(1)

    def _watch(self, last: int) -> tuple[tuple[str, str] | None, bool]:
        """Wait for the program. Return any limit it broke, and whether it took under a tick."""
        meter, stage, quick = None, (0, False), True
        while True:
            for fd, _ in self._events.poll(TICK_SECONDS * 1000):
                if fd == self._host:
                    raise EOFError
                if self._reusable and os.read(self._from_child, 1):
                    return None, quick
                if not self._reusable and self._state.phase != RUNNING:
                    return None, False
                self._events.unregister(self._from_child)  # The child is dying, or closed it.
            quick = False
            if os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return None, False
            now = (min(self._state.step, last), self._state.phase != RUNNING)
            if meter is None or now > stage:
                meter, stage = Meter(self._pid), now
            meter.tick()
            if broken := self._broken_limit(meter, replayed=stage[0] < last, decided=stage[1]):
                return broken, False

    def _broken_limit(self, meter: Meter, replayed: bool, decided: bool) -> tuple[str, str] | None:
        allowed = self._settings.timeout_seconds * (REPLAY_SLACK if replayed else 1)
        if os.fstat(self._output).st_size > self._settings.max_output_bytes:
            return "too_much_output", ""
        if meter.written() > MAX_WRITTEN_BYTES or scratch.overfull():
            return _TOO_MANY_FILES
        if meter.threads > MAX_THREADS:
            return "killed", f"the step started more than {MAX_THREADS} threads"
        if meter.seconds > (_DIGEST_SECONDS if decided else allowed):
            return "timeout", f"the step ran for more than {allowed:g} s"
        return None

    def _end(self, stopped: tuple[str, str] | None) -> tuple[str, str] | None:
        """Reap the child. If it reported no result, return the status and error to give it."""
        code = self._reap()
        if not self._reusable:
            self._check_confined()
            self._left_files = bool(os.listdir())
            if self._left_files and scratch.overfull():
                return _TOO_MANY_FILES
            if self._state.status == "exception" and not os.statvfs(".").f_bavail:
                raise GuestFault(f"the disk that holds {os.getcwd()} is full")
        if self._state.phase != RUNNING:
            return None
        if stopped:
            return stopped
        if code == -signal.SIGKILL:
            raise GuestFault(
                "a step was killed from outside, perhaps for lack of memory on the host"
            )
        if code == -signal.SIGSYS:
            return "killed", "the step killed itself"
        if code < 0:
            return "killed", f"the step ended on signal {-code} ({signal.strsignal(-code)})"
        return "killed", f"the step ended its process with status {code}"

    def _reply(self, stopped: tuple[str, str] | None, last: int) -> Reply:
        state, settings = self._state, self._settings
        text = state.read().decode(errors="replace")
        status, error = stopped or (state.status, "" if state.status == "ok" else text)
        printed = os.fstat(self._output).st_size if stopped else state.printed
        if printed > settings.max_output_bytes:
            status = "too_much_output"
            error = f"the step printed more than {settings.max_output_bytes} bytes"
        elif status == "memory":
            error = f"MemoryError: the program needs more than {settings.memory_mb} MB"
        if status != "ok" and state.step < last:
            return {"status": status, "error": f"earlier step {state.step + 1} failed: {error}"}
        stdout = os.pread(self._output, min(printed, settings.max_output_bytes), 0)
        reply = {"status": status, "error": error, "stdout": stdout.decode(errors="replace")}
        if status == "ok" and state.phase == COMPLETE and not self._left_files:
            reply["variables"] = text
        return reply

    def _check_confined(self) -> None:
        """Read the child's first message. It is sent before any step runs, so none can forge it."""
        word = os.read(self._from_child, 512)
        if not word.startswith(_CONFINED):
            raise GuestFault(
                word.decode(errors="replace") or "a runner died before it was confined"
            )

    def _reap(self) -> int:
        pid, self._pid = self._pid, 0
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _release(self) -> None:
        if self._pid:
            self._reap()
        for fd in (self._output, self._from_child, self._to_child):
            os.close(fd)
        self._state.close()
        if self._left_files:
            scratch.clear()
