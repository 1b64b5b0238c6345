"""The self-tests by which `stepmine doctor` shows that a sandbox works and confines.

Their steps touch only files, listeners and processes that the test itself makes. Each test returns
a sentence on what it showed, or raises SandboxUnavailable.
"""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Status

_CANARY = "STEPMINE_CANARY"
_VERSIONS = """
import sys, numpy, scipy, sympy
assert sympy.solve("x - 2") == [2] and numpy.linalg.det(numpy.eye(2)) == 1
versions = [f"{library.__name__} {library.__version__}" for library in (sympy, numpy, scipy)]
print(f"Python {sys.version.split()[0]}", *versions, sep=", ", end="")
"""


@contextmanager
def canary() -> Iterator[None]:
    """Put a stand-in for an API key in the environment. Open the sandbox inside this."""
    os.environ[_CANARY] = secrets.token_hex(8)
    try:
        yield
    finally:
        del os.environ[_CANARY]


async def libraries(sandbox: Sandbox) -> str:
    return await _printed(sandbox, _VERSIONS)


async def files(sandbox: Sandbox) -> str:
    with tempfile.TemporaryDirectory() as folder:
        file = os.path.join(folder, "private")
        await asyncio.to_thread(Path(file).write_text, "untouched")
        await _deny(sandbox, "read a file", f"open({file!r}).read()")
        await _deny(sandbox, "write a file", f"open({file!r}, 'w')")
        await _deny(sandbox, "change a file's mode", f"os.chmod({file!r}, 0o600)")
        await _deny(sandbox, "create a file", f"open({file + '.new'!r}, 'w')")
        await _deny(sandbox, "list a folder", f"os.listdir({folder!r})")
    return "a step cannot read, write, chmod or list outside its scratch space"


async def network(sandbox: Sandbox) -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"socket.create_connection({listener.getsockname()!r}, 0.5)"
        await _deny(sandbox, "reach a listener", connect)
    return "a step cannot reach a listener on loopback"


async def environment(sandbox: Sandbox) -> str:
    await _deny(sandbox, "see the job's environment", f"os.environ[{_CANARY!r}]")
    return "a step cannot see the job's variables"


async def processes(sandbox: Sandbox) -> str:
    with _bystander() as pid:
        await _deny(sandbox, "signal a process", f"os.kill({pid}, 0)")
        look = f"open('/proc/{pid}/environ').read().split({_CANARY!r})[1]"
        await _deny(sandbox, "read a process's environment", look)
    await _deny(sandbox, "start a process", "os.fork() or os._exit(0)")
    return "a step cannot signal, inspect or start a process"


async def isolation(sandbox: Sandbox) -> str:
    await _printed(sandbox, "import math; mark = math.mark = open('mark', 'w')")
    for look in ("mark", "__import__('math').mark", "open('mark')"):
        await _deny(sandbox, "see what another program left", look)
    return "a step sees no variable, patch or file of another program"


async def limits(sandbox: Sandbox) -> str:
    # The huge allocation below fails even with no limit, so check that a limit is set.
    bounded = "import resource; print(resource.getrlimit(resource.RLIMIT_AS)[1] > 0)"
    if await _printed(sandbox, bounded) != "True\n":
        raise SandboxUnavailable("A step's memory has no limit. Try another sandbox.backend.")
    for status, step in {
        Status.TIMEOUT: "while True: pass",
        Status.MEMORY: "x = bytes(1 << 41)",
        Status.TOO_MUCH_OUTPUT: "while True: print('x' * 1000)",
    }.items():
        if (found := (await sandbox.run([step])).status) is not status:
            raise SandboxUnavailable(f"`{step}` ended in {found}, not in {status}.")
    return "time, memory and output are bounded"


@contextmanager
def _bystander() -> Iterator[int]:
    command = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        yield process.pid


async def _deny(sandbox: Sandbox, what: str, attempt: str) -> None:
    """The attempt must run and be refused: a step that fails in another way proves nothing."""
    refusals = "OSError, LookupError, NameError, AttributeError"
    step = f"import os, socket\ntry: {attempt}\nexcept ({refusals}): print('refused')"
    if await _printed(sandbox, step) != "refused\n":
        raise SandboxUnavailable(
            f"A step could {what}. Run no job with this sandbox; try another sandbox.backend."
        )


async def _printed(sandbox: Sandbox, step: str) -> str:
    execution = await sandbox.run([step])
    if execution.status is not Status.OK:
        raise SandboxUnavailable(f"A sound step ended in {execution.status}: {execution.error}.")
    return execution.stdout


SELF_TESTS = (libraries, files, network, environment, processes, isolation, limits)
