"""Processes that call a reward function, and are killed if it takes too long."""

import asyncio
import json
import os
import pickle
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from stepmine.plugins import Plugin
from stepmine.schemas.errors import GraderUnavailable
from stepmine.subprocesses import child_environment

_START_SECONDS = 300


class FunctionFailed(Exception):
    """It raised, returned no number, or ended its process."""


class FunctionPool:
    """Each process makes one call at a time. Another starts only when all are busy."""

    def __init__(self, function: Plugin[Any], processes: int, timeout_seconds: float) -> None:
        self._function, self._timeout_seconds = function, timeout_seconds
        self._room = asyncio.Semaphore(processes)
        self._idle: list[Process] = []

    async def score(self, arguments: Mapping[str, Any]) -> float:
        """Raises FunctionFailed or TimeoutError; or GraderUnavailable if no process can start."""
        async with self._room:
            process = self._idle.pop() if self._idle else await self._start()
            reply = await _exchange(
                process, json.dumps(arguments).encode() + b"\n", self._timeout_seconds
            )
            self._idle.append(process)
        if isinstance(reply, str):
            raise FunctionFailed(reply)
        return float(reply)

    async def close(self) -> None:
        """End the idle processes. A busy one ends when its call is cancelled."""
        await asyncio.gather(*map(_kill, self._idle))

    async def _start(self) -> Process:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "stepmine.tasks.verifier.worker"),
                stdin=PIPE,
                stdout=PIPE,
                env=child_environment(),
                start_new_session=True,  # Whatever the function starts is killed with it.
            )
            await _exchange(process, pickle.dumps(self._function), _START_SECONDS)
        except (OSError, FunctionFailed) as error:
            raise GraderUnavailable(
                f"The verifier {self._function.name} could not be loaded in a worker: "
                f"{str(error) or 'it took too long'}. Install what it imports on every worker."
            ) from error
        return process


async def _exchange(process: Process, request: bytes, seconds: float) -> Any:
    """The process is dead if this raises, so that no late reply can be taken for the next."""
    assert process.stdin
    assert process.stdout
    try:
        async with asyncio.timeout(seconds):
            process.stdin.write(request)
            if line := await process.stdout.readline():
                return json.loads(line)
            raise FunctionFailed(f"its process ended with status {await process.wait()}")
    except BaseException:
        await _kill(process)
        raise


async def _kill(process: Process) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
