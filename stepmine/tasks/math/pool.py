"""Grader processes, started on demand and replaced when they end."""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import suppress
from typing import Literal

from stepmine.schemas.errors import GraderUnavailable
from stepmine.schemas.records import Verdict
from stepmine.subprocesses import child_environment
from stepmine.tasks.math.asked import Asked

Question = tuple[Literal["judge", "agree"], str, str, Asked]
"""A function of the judge module, its two texts, and what the problem asks of their form."""

_RETRY_PAUSES = (0, 0.2)
# A comparison is limited in CPU time. This wall-clock limit catches a process that gets no CPU.
_STALL_SECONDS = 120
_REPLIES = {f"{verdict}\n".encode(): verdict for verdict in Verdict}


class GraderPool:
    """Each process makes one comparison at a time. A second starts only when the first is busy."""

    def __init__(self, processes: int, cpu_seconds: float) -> None:
        self._room = asyncio.Semaphore(processes)
        self._cpu_seconds = cpu_seconds
        self._idle: list[Process] = []

    async def ask(self, question: Question) -> Verdict:
        """A crash is tried again in a new process, and then raises GraderUnavailable."""
        async with self._room:
            process = self._idle.pop() if self._idle else None
            for pause in _RETRY_PAUSES:
                with suppress(OSError):
                    return await self._ask(question, process)
                process = None
                await asyncio.sleep(pause)
            try:
                return await self._ask(question, None)
            except OSError as error:
                cause = str(error) or f"no reply in {_STALL_SECONDS} seconds"
                raise GraderUnavailable(
                    f"The grader process failed {len(_RETRY_PAUSES) + 1} times in a row: {cause}.\n"
                    "Check that memory is free and that stepmine and mpmath are installed in full, "
                    "then run the command again."
                ) from error

    async def close(self) -> None:
        """End the idle processes. A busy one ends when its call is cancelled."""
        await asyncio.gather(*map(_stop, self._idle))

    async def _ask(self, question: Question, process: Process | None) -> Verdict:
        """Raises OSError if the process would not start, stalled or crashed."""
        process = process or await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-W", "ignore", "-m", "stepmine.tasks.math.worker"),
            str(self._cpu_seconds),
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            env=child_environment(),
            start_new_session=True,  # Ctrl-C is for the parent, which stops us in good order.
        )
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                verdict = await _exchange(process, question)
        except BaseException:
            # Also on cancellation: a late reply must not be taken for the next question's.
            await _stop(process)
            raise
        if verdict is not Verdict.TIMEOUT:
            self._idle.append(process)
        return verdict


async def _exchange(process: Process, question: Question) -> Verdict:
    assert process.stdin
    assert process.stdout
    process.stdin.write(json.dumps(question).encode() + b"\n")
    output = b""
    async for line in process.stdout:
        if line in _REPLIES:
            return _REPLIES[line]
        output += line
    if await process.wait() == -signal.SIGPROF:
        return Verdict.TIMEOUT
    text = output.decode(errors="replace").strip()
    crash = ChildProcessError(text.rpartition("\n")[2][:300] or f"exit status {process.returncode}")
    crash.add_note(text)  # Any traceback.
    raise crash


async def _stop(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    await process.wait()
