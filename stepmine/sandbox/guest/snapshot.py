"""A process that has run the costly first steps of a program, and is forked for each ending.

It is confined as a runner is, but for one thing: it may ask to fork. The kernel passes each such
call to the server, which allows one when it wants a copy, and no other. Between copies the process
is stopped. A copy shares nothing with the next but memory and output that the server wipes.

Whatever is out of the ordinary raises Unfit, and the program is then run whole, as any other.
"""

import fcntl
import marshal
import os
import select
import signal
import struct
from _socket import SCM_RIGHTS, SOL_SOCKET, socketpair  # A smaller server forks faster.
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NoReturn

from . import program, scratch, seccomp
from .confinement import Confinement, end_with_parent
from .meter import TICK_SECONDS
from .settings import MAX_DESCRIPTORS, Settings
from .shared_state import CAPACITY, RUNNING
from .watch import Reply, Watch

_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_CALL_BYTES = 80
_PATIENCE_SECONDS = 5
_GO = b"."
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)


class Unfit(Exception):
    """The snapshot is of no more use. No step is to blame."""


class Snapshot:
    def __init__(
        self, steps: list[str], settings: Settings, confinement: Confinement, host: int
    ) -> None:
        """Run the steps. Raises Unfit, or EOFError if the host hangs up meanwhile."""
        self._settings, self._host, self._held = settings, host, len(steps)
        machine = os.uname().machine
        self._calls = seccomp.numbers(machine) | seccomp.numbers(machine, seccomp.GATED)
        self._cleanup = ExitStack()
        self.close = self._cleanup.close
        with self._or_unfit():
            self._watch = Watch(settings)
            self._cleanup.callback(self._watch.close)
            self._start(steps, confinement)
            stopped = self._watch.follow(self._pid, len(steps), lambda: self._heard(self._line))
            if stopped or os.read(self._line, 1) != _GO:
                raise Unfit
            self._stop()
            # A file, or a descriptor's position, would be one for all the copies.
            if os.listdir() or len(os.listdir(f"/proc/{self._pid}/fd")) != 4:
                raise Unfit
            self.bytes = max(0, _own_memory(self._pid) - _own_memory(os.getpid()))

    def run(self, later: list[str]) -> Reply:
        """Run the rest of a program in a copy. Raises as the constructor does."""
        watch, last = self._watch, self._held + len(later) - 1
        with self._or_unfit():
            if len(request := marshal.dumps(later)) > CAPACITY:
                raise Unfit
            watch.state.wipe()
            watch.state.request(request)
            watch.state.begin(self._held)
            watch.clear_output()
            stopped = None
            with self._copy() as (pid, handle), suppress(FileNotFoundError, ProcessLookupError):
                stopped = watch.follow(pid, last, lambda: self._heard(handle))
            is_decided = watch.state.phase != RUNNING
            if not (stopped or is_decided) or scratch.overfull() or not os.statvfs(".").f_bavail:
                raise Unfit
            reply = watch.reply(
                None if is_decided else stopped, last, left_files=bool(os.listdir())
            )
            scratch.clear()
            return reply

    @contextmanager
    def _or_unfit(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()
            scratch.clear()
            if isinstance(error, OSError):  # Some kernels and runtimes lack a call that this needs.
                raise Unfit from error
            raise

    def _start(self, steps: list[str], confinement: Confinement) -> None:
        ours, theirs = socketpair()
        with closing(ours), closing(theirs):
            (self._line, to_server), (from_server, self._to_child) = os.pipe(), os.pipe()
            for fd in (self._line, self._to_child):
                self._cleanup.callback(os.close, fd)
            address_space = confinement.address_space()
            self._pid = os.fork()
            if not self._pid:
                try:
                    os.setpgid(0, 0)
                    os.dup2(self._watch.output, 1)
                    gate = confinement.enter_gated(address_space)
                    theirs.sendmsg([_GO], [(SOL_SOCKET, SCM_RIGHTS, struct.pack("i", gate))])
                    self._hold(steps, to_server, from_server)
                finally:
                    os._exit(1)
            self._cleanup.callback(self._end_all)
            self._watch.state.hide_from_forks()
            os.close(to_server)
            os.close(from_server)
            theirs.close()
            if not (sent := ours.recvmsg(1, 64)[1]):
                raise Unfit
        (self._gate,) = struct.unpack("i", sent[0][2])
        self._cleanup.callback(os.close, self._gate)

    def _hold(self, steps: list[str], to_server: int, from_server: int) -> None:
        """Runs in the confined child: run the steps, then fork whenever the server says."""
        for fd in {*range(3, MAX_DESCRIPTORS)} - {to_server, from_server}:
            os.closerange(fd, fd + 1)
        fork, read, handle = os.fork, os.read, signal.signal
        namespace, output = program.new_namespace(), os.fstat(1).st_ino
        is_ok = program.run_steps(steps, namespace, self._watch.state, self._settings)
        if (
            not is_ok
            or os.fstat(1).st_ino != output
            or any(signal.getitimer(t)[0] for t in _TIMERS)
        ):
            return  # A copy would not inherit a timer.
        on_child = handle(signal.SIGCHLD, signal.SIG_IGN)  # Copies leave no zombie.
        os.write(to_server, _GO)
        os.close(to_server)
        while read(from_server, 1):
            if not fork():
                os.close(from_server)
                handle(signal.SIGCHLD, on_child)
                end_with_parent()
                self._finish(namespace)

    def _finish(self, namespace: dict[str, Any]) -> NoReturn:
        state, leave = self._watch.state, os._exit
        try:
            later = marshal.loads(state.read())
            if program.run_steps(later, namespace, state, self._settings, self._held):
                program.post_variables(namespace, state, pure=False)
        finally:
            leave(0)

    @contextmanager
    def _copy(self) -> Iterator[tuple[int, int]]:
        """A running copy's id, and a descriptor that shows its end. It is dead after the block."""
        os.write(self._to_child, _GO)
        os.kill(self._pid, signal.SIGCONT)
        call, _ = self._await_call("clone")
        self._allow(call)
        call, pid = self._await_call("prctl")  # So the kernel names it, and it ends with us.
        if pid == self._pid:
            raise Unfit
        handle = os.pidfd_open(pid)
        try:
            self._stop()
            self._allow(call)
            yield pid, handle
        finally:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            select.select([handle], [], [])
            os.close(handle)

    def _await_call(self, name: str) -> tuple[int, int]:
        """The next call that waits at the gate, and the process that made it."""
        if self._gate not in self._ready(_PATIENCE_SECONDS):
            raise Unfit
        waiting = fcntl.ioctl(self._gate, _RECEIVE, bytes(_CALL_BYTES))
        call, pid, _, number = struct.unpack_from("QIIi", waiting)
        if number != self._calls[name]:
            raise Unfit
        return call, pid

    def _allow(self, call: int) -> None:
        fcntl.ioctl(self._gate, _SEND, struct.pack("QqiI", call, 0, 0, _CONTINUE))

    def _heard(self, fd: int) -> bool:
        """Wait a tick for a descriptor. A step that comes to the gate is not let through."""
        ready = self._ready(TICK_SECONDS, fd)
        if self._gate in ready:
            raise Unfit
        return fd in ready

    def _ready(self, seconds: float, *others: int) -> list[int]:
        ready = select.select([self._host, self._gate, *others], [], [], seconds)[0]
        if self._host in ready:
            raise EOFError
        return ready

    def _stop(self) -> None:
        os.kill(self._pid, signal.SIGSTOP)
        found = os.waitid(os.P_PID, self._pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        is_stopped = found is not None and found.si_code == os.CLD_STOPPED
        if not is_stopped or len(os.listdir(f"/proc/{self._pid}/task")) != 1:
            raise Unfit

    def _end_all(self) -> None:
        """No step can leave its process group, so this also ends a copy that never reported."""
        os.kill(self._pid, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        with suppress(ChildProcessError):  # In a container, orphans fall to the server.
            while True:
                os.waitpid(-self._pid, 0)


def _own_memory(pid: int) -> int:
    with open(f"/proc/{pid}/statm") as file:
        _, resident, shared, *_ = map(int, file.read().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
