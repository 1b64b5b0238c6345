"""A confined child process that runs programs."""

import gc
import marshal
import os
import select
import signal
import sys
from typing import NoReturn

from . import program, scratch
from .confinement import Confinement
from .meter import TICK_SECONDS
from .settings import MAX_DESCRIPTORS, GuestFault, Settings
from .shared_state import RUNNING
from .watch import TOO_MANY_FILES, Reply, Stop, Watch

_CONFINED, _NEXT = b"+", b"."
_PROGRAMS_PER_RUNNER = 2000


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
        self._is_ready = False
        """Whether the child has asked for another program."""

    def run(self, steps: list[str]) -> Reply:
        """Raises GuestFault, or EOFError if the host hangs up meanwhile."""
        if not self._pid:
            self._fork(steps)
        spent = True
        try:
            if self._reusable:
                self._state.request(marshal.dumps(steps))
                os.write(self._to_child, _NEXT)
            last, self._is_ready = len(steps) - 1, False
            stopped = self._watch.follow(self._pid, last, self._has_ended)
            if self._watch.ticks or not self._is_ready:
                stopped = self._end(stopped)
            reply = self._watch.reply(stopped, last, left_files=self._left_files)
            self._programs += 1
            # A slow program, or one that ran out of memory, may have fragmented the heap.
            worn = reply["status"] == "memory" or self._programs >= _PROGRAMS_PER_RUNNER
            spent = worn or not self._pid
            return reply
        finally:
            if spent:
                self._release()
            else:
                os.ftruncate(self._watch.output, 0)

    def close(self) -> None:
        if self._pid:
            self._release()

    def _fork(self, steps: list[str]) -> None:
        self._watch, self._programs = Watch(self._settings), 0
        self._state = self._watch.state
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
                os.dup2(self._watch.output, 1)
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

    def _has_ended(self) -> bool:
        for fd, _ in self._events.poll(TICK_SECONDS * 1000):
            if fd == self._host:
                raise EOFError
            if self._reusable and os.read(self._from_child, 1):
                self._is_ready = True
                return True
            if not self._reusable and self._state.phase != RUNNING:
                return True
            self._events.unregister(self._from_child)  # The child is dying, or closed it.
        return bool(os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def _end(self, stopped: Stop | None) -> Stop | None:
        """Reap the child. If it reported no result, return the status and error to give it."""
        code = self._reap()
        if not self._reusable:
            self._check_confined()
            self._left_files = bool(os.listdir())
            if self._left_files and scratch.overfull():
                return TOO_MANY_FILES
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
        os.close(self._from_child)
        os.close(self._to_child)
        self._watch.close()
        if self._left_files:
            scratch.clear()
