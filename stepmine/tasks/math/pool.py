"""Grader processes, started on demand and replaced when they end."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Literal

from stepmine.schemas.errors import GraderUnavailable
from stepmine.schemas.records import Verdict
from stepmine.subprocesses import child_environment

Question = tuple[Literal["judge", "agree"], str, str]
"""A function of the judge module, and its two texts."""

_RETRY_PAUSES = (0, 0.2)
# A comparison is limited in CPU time. This wall-clock limit catches a process that gets no CPU.
_STALL_SECONDS = 120
_REPLIES = {f"{verdict}\n".encode(): verdict for verdict in Verdict}


class _Crash(Exception):
    """A grader process would not start, stalled, or was ended by anything but its time bound."""


class _Worker:
    """One comparison at a time."""

    def __init__(self, cpu_seconds: float) -> None:
        self._cpu_seconds = cpu_seconds
        self._process: asyncio.subprocess.Process | None = None

    async def ask(self, question: Question) -> Verdict:
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                return await self._exchange(json.dumps(question).encode() + b"\n")
        except BaseException as error:
            # Also on cancellation: a late reply must not be taken for the next question's.
            await self.stop()
            if isinstance(error, OSError):
                raise _Crash(str(error) or f"no reply in {_STALL_SECONDS} seconds") from error
            raise

    async def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            assert process.stdin
            process.stdin.close()
            await process.wait()

    async def _exchange(self, request: bytes) -> Verdict:
        process = self._process or await self._start()
        assert process.stdin
        assert process.stdout
        process.stdin.write(request)
        reply = await process.stdout.readline()
        if (verdict := _REPLIES.get(reply)) is not None:
            return verdict
        output = reply + await process.stdout.read()
        if await process.wait() != -signal.SIGPROF:
            raise _crash(process, output)
        await self.stop()
        return Verdict.TIMEOUT

    async def _start(self) -> asyncio.subprocess.Process:
        self._process = process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-W", "ignore", "-m", "stepmine.tasks.math.worker"),
            str(self._cpu_seconds),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=child_environment(),
            start_new_session=True,  # Ctrl-C is for the parent, which stops us in good order.
        )
        assert process.stdout
        output = b""
        while (line := await process.stdout.readline()) != b"ready\n":
            if not line:
                await process.wait()
                raise _crash(process, output)
            output += line
        return process


def _crash(process: asyncio.subprocess.Process, output: bytes) -> _Crash:
    """An error that names the last line of the output, and holds any traceback as a note."""
    text = output.decode(errors="replace").strip()
    crash = _Crash(text.rpartition("\n")[2][:300] or f"exit status {process.returncode}")
    crash.add_note(text)
    return crash


class GraderPool:
    def __init__(self, processes: int, cpu_seconds: float) -> None:
        self._workers = [_Worker(cpu_seconds) for _ in range(processes)]
        # Last in, first out, so that a second process starts only when the first is busy.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        for worker in self._workers:
            self._idle.put_nowait(worker)

    async def ask(self, question: Question) -> Verdict:
        """A crash is tried again in a new process, and then raises GraderUnavailable."""
        worker = await self._idle.get()
        try:
            for pause in _RETRY_PAUSES:
                with suppress(_Crash):
                    return await worker.ask(question)
                await asyncio.sleep(pause)
            return await worker.ask(question)
        except _Crash as crash:
            raise GraderUnavailable(
                f"The grader process failed {len(_RETRY_PAUSES) + 1} times in a row: {crash}.\n"
                "Check that memory is free and that stepmine and mpmath are installed in full, "
                "then run the command again."
            ) from crash
        finally:
            self._idle.put_nowait(worker)

    async def close(self) -> None:
        await asyncio.gather(*(worker.stop() for worker in self._workers))
