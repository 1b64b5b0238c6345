"""Shared memory in which a runner reports its progress and its result to the server.

It has no file descriptor, so a step that closes or writes to descriptors cannot disturb it. A step
could still overwrite it, so the server trusts it only for that step's own result.
"""

import mmap

RUNNING, DECIDED, COMPLETE = range(3)
"""Phases: steps are running; the status is final; the variables are posted too."""

STATUSES = ("killed", "ok", "syntax_error", "exception", "memory", "too_much_output")
CAPACITY = 256 << 10
_PHASE, _STEP, _STATUS, _PRINTED, _LENGTH = range(5)
_HEADER = 64


class SharedState:
    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _HEADER + CAPACITY)
        self._fields = memoryview(self._memory).cast("Q")

    def hide_from_forks(self) -> None:
        """Keep the children that are forked from now on from inheriting this memory."""
        self._memory.madvise(mmap.MADV_DONTFORK)

    def close(self) -> None:
        self._fields.release()
        self._memory.close()

    @property
    def phase(self) -> int:
        return self._fields[_PHASE]

    @property
    def step(self) -> int:
        return self._fields[_STEP]

    @property
    def status(self) -> str:
        return STATUSES[self._fields[_STATUS] % len(STATUSES)]

    @property
    def printed(self) -> int:
        """The size of the output when the status was decided."""
        return self._fields[_PRINTED]

    def read(self) -> bytes:
        """The text of the current phase: the program, then the error, then the variables."""
        return self._memory[_HEADER : _HEADER + self._fields[_LENGTH]]

    def wipe(self) -> None:
        self._memory[:] = bytes(len(self._memory))

    def request(self, program: bytes) -> None:
        self._fields[_STEP] = 0
        self._post(RUNNING, program)

    def begin(self, step: int) -> None:
        self._fields[_STEP] = step

    def decide(self, status: str, error: str, printed: int) -> None:
        self._fields[_STATUS] = STATUSES.index(status)
        self._fields[_PRINTED] = printed
        self._post(DECIDED, error.encode(errors="replace"))

    def complete(self, variables: bytes) -> None:
        if len(variables) <= CAPACITY:
            self._post(COMPLETE, variables)

    def _post(self, phase: int, text: bytes) -> None:
        self._memory[_HEADER : _HEADER + len(text)] = text
        self._fields[_LENGTH] = len(text)
        self._fields[_PHASE] = phase
