"""A runner: a confined child of the server, and the server's watch over it."""

import fcntl
import gc
import marshal
import os
import select
import signal
import sys
from typing import Any, NoReturn

from . import program, scratch
from .board import COMPLETE, RUNNING, Board
from .confinement import Confinement
from .meter import TICK_SECONDS, Meter
from .settings import MAX_DESCRIPTORS, MAX_THREADS, MAX_WRITTEN_BYTES, REPLAY_SLACK, Fault, Settings

Reply = dict[str, Any]

_CONFINED, _NEXT = b"+", b"."
_DIGEST_SECONDS = 1.0
_PROGRAMS_PER_RUNNER = 2000
_TOO_MANY_FILES = ("too_much_output", "the step wrote too many files or bytes")


class Runner:
    """Runs one program and ends; or, if `lasting`, one inert program after another."""

    def __init__(
        self, settings: Settings, confinement: Confinement, host: int, *, lasting: bool
    ) -> None:
        self._settings, self._confinement, self._host = settings, confinement, host
        self._lasting = lasting
        self._pid = 0
        self._programs = 0
        self._left_files = False

    def run(self, steps: list[str]) -> Reply:
        """Raises Fault, or EOFError if the host hangs up meanwhile."""
        if not self._pid:
            self._fork(steps)
        spent = True
        try:
            if self._lasting:
                self._board.request(marshal.dumps(steps))
                os.write(self._orders, _NEXT)
            stopped, quick = self._watch(len(steps) - 1)
            if not (self._lasting and quick):
                stopped = self._end(stopped)
            reply = self._reply(stopped, len(steps) - 1)
            self._programs += 1
            # A program that was slow or ran out of memory may have left the heap in pieces.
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
        self._board, self._programs = Board(), 0
        self._output = os.memfd_create("stdout")
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        self._bell, bell = os.pipe()
        orders, self._orders = os.pipe()
        address_space = self._confinement.address_space()
        self._pid = os.fork()
        if not self._pid:
            self._serve(steps, address_space, bell, orders)
        self._board.hide_from_forks()
        os.close(bell)
        os.close(orders)
        self._events = select.poll()
        self._events.register(self._host, select.POLLIN)
        # A step can write to the bell, so only a hang-up counts unless every program is inert.
        self._events.register(self._bell, select.POLLIN if self._lasting else 0)
        if self._lasting:
            self._check_confined()

    def _serve(self, steps: list[str], address_space: int, bell: int, orders: int) -> NoReturn:
        """The child's whole life."""
        leave = os._exit
        try:
            try:
                os.dup2(self._output, 1)
                self._confinement.enter(address_space)
                os.closerange(3, bell)
                os.closerange(bell + 1, orders if self._lasting else MAX_DESCRIPTORS)
                os.closerange(orders + 1, MAX_DESCRIPTORS)
            except Exception as error:
                os.write(bell, str(error).encode())
                raise
            os.write(bell, _CONFINED)
            if not self._lasting:
                program.run(steps, self._board, self._settings, inert=False)
                leave(0)
            gc.freeze()
            while os.read(orders, 1):
                program.run(
                    marshal.loads(self._board.read()), self._board, self._settings, inert=True
                )
                vars(sys.modules["__main__"]).clear()
                gc.collect()
                os.write(bell, _NEXT)
        finally:
            leave(1)

    def _watch(self, last: int) -> tuple[tuple[str, str] | None, bool]:
        """Wait for the program's end. Return the limit it broke, and whether it needed no tick."""
        meter, stage, quick = None, (0, False), True
        while True:
            for fd, _ in self._events.poll(TICK_SECONDS * 1000):
                if fd == self._host:
                    raise EOFError
                if self._lasting and os.read(self._bell, 1):
                    return None, quick
                if not self._lasting and self._board.phase != RUNNING:
                    return None, False
                self._events.unregister(self._bell)  # It is dying, or the step closed the bell.
            quick = False
            if os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return None, False
            now = (min(self._board.step, last), self._board.phase != RUNNING)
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
        """Reap the child. Return why its program has no result of its own, if it has none."""
        code = self._reap()
        if not self._lasting:
            self._check_confined()
            self._left_files = bool(os.listdir())
            if self._left_files and scratch.overfull():
                return _TOO_MANY_FILES
            if self._board.status == "exception" and not os.statvfs(".").f_bavail:
                raise Fault(f"the disk that holds {os.getcwd()} is full")
        if self._board.phase != RUNNING:
            return None
        if stopped:
            return stopped
        if code == -signal.SIGKILL:
            raise Fault("a step was killed from outside, perhaps for lack of memory on the host")
        if code == -signal.SIGSYS:
            return "killed", "the step killed itself"
        if code < 0:
            return "killed", f"the step ended on signal {-code} ({signal.strsignal(-code)})"
        return "killed", f"the step ended its process with status {code}"

    def _reply(self, stopped: tuple[str, str] | None, last: int) -> Reply:
        board, settings = self._board, self._settings
        text = board.read().decode(errors="replace")
        status, error = stopped or (board.status, "" if board.status == "ok" else text)
        printed = os.fstat(self._output).st_size if stopped else board.printed
        if printed > settings.max_output_bytes:
            status = "too_much_output"
            error = f"the step printed more than {settings.max_output_bytes} bytes"
        elif status == "memory":
            error = f"MemoryError: the program needs more than {settings.memory_mb} MB"
        if status != "ok" and board.step < last:
            return {"status": status, "error": f"earlier step {board.step + 1} failed: {error}"}
        stdout = os.pread(self._output, min(printed, settings.max_output_bytes), 0)
        reply = {"status": status, "error": error, "stdout": stdout.decode(errors="replace")}
        if status == "ok" and board.phase == COMPLETE and not self._left_files:
            reply["variables"] = text
        return reply

    def _check_confined(self) -> None:
        """The child's first word on the bell comes before any step runs, so none can forge it."""
        word = os.read(self._bell, 512)
        if not word.startswith(_CONFINED):
            raise Fault(word.decode(errors="replace") or "a runner died before it was confined")

    def _reap(self) -> int:
        pid, self._pid = self._pid, 0
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _release(self) -> None:
        if self._pid:
            self._reap()
        for fd in (self._output, self._bell, self._orders):
            os.close(fd)
        self._board.close()
        if self._left_files:
            scratch.clear()
