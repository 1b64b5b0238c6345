"""The host's client for one fork server. Every call blocks."""

import json
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, Protocol

from stepmine.sandbox.guest.settings import REPLAY_SLACK, STARVED_SECONDS, HostFiles, Settings
from stepmine.schemas.records import Execution, Status

_SLOW_SECONDS = 0.5
_LOAD_FACTOR = 100
"""A server counts as hung once it is silent for this many times a program's own time limit."""
_MAX_REPLY_OVERHEAD = 4 << 20


class ServerFault(Exception):
    """A server could not start, died or sent a malformed reply. Another one may work."""


class Answer(NamedTuple):
    execution: Execution
    costly: int
    """The number of steps up to the last one that took long; 0 if none did."""


class Channel(ABC):
    """A socket to the standard streams of a started interpreter."""

    _socket: socket.socket

    def send(self, data: bytes) -> None:
        self._socket.settimeout(STARVED_SECONDS)
        self._socket.sendall(data)

    def receive(self, timeout: float) -> bytes:
        """Some bytes, or none at the end of the stream. Raises TimeoutError."""
        self._socket.settimeout(timeout)
        return self._socket.recv(1 << 16)

    def interrupt(self) -> None:
        """From any thread: hang up, so that the server ends and `receive` returns."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    @abstractmethod
    def close(self) -> None:
        """End the interpreter, and remove all that was made for it."""


class Backend(Protocol):
    remedy: str
    """What to try when servers keep failing."""
    host_files: HostFiles
    contained: bool

    def launch(self) -> Channel:
        """Start an interpreter with `arguments()`, in an empty scratch directory."""

    def close(self) -> None: ...


def arguments() -> list[str]:
    """What follows `python` on a server's command line."""
    return ["-s", "-P", "-B", "-c", files(__package__).joinpath("boot.py").read_text("utf-8")]


def environment(scratch: str) -> dict[str, str]:
    """All of the environment that a step needs."""
    single = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_ARENA_MAX")
    fixed = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "LC_ALL": "C", "TZ": "UTC"}
    # Python refuses `str(n)` beyond 4,300 digits to save time, but a step has its own time limit.
    fixed["PYTHONINTMAXSTRDIGITS"] = "0"
    return fixed | dict.fromkeys(single, "1") | {"HOME": scratch, "TMPDIR": scratch}


class Server:
    def __init__(self, channel: Channel, settings: Settings) -> None:
        self.channel = channel
        self._settings = settings

    def start(self) -> None:
        """Send the server its code, and wait until it has passed its self-test."""
        self._ask([_sources(), self._settings._asdict()], STARVED_SECONDS, lambda: None)

    def run(self, steps: Sequence[str], costly: int, on_slow: Callable[[], None]) -> Answer:
        """Run a program, calling `on_slow` once if it takes long. Raises ServerFault.

        The server may keep a snapshot after the first `costly` steps, and use it again.
        """
        allowed = self._settings.timeout_seconds * REPLAY_SLACK * len(steps)
        timeout = min(STARVED_SECONDS + allowed * _LOAD_FACTOR, 1e6)
        return self._ask([steps, costly], timeout, on_slow)

    def _ask(self, request: object, timeout: float, on_slow: Callable[[], None]) -> Answer:
        line = b""
        try:
            self.channel.send(json.dumps(request).encode() + b"\n")
            try:
                line = self.channel.receive(_SLOW_SECONDS)
            except TimeoutError:
                on_slow()
            while not line.endswith(b"\n"):
                chunk = self.channel.receive(timeout)
                if not chunk:
                    raise ServerFault("the server ended unexpectedly")
                line += chunk
                if len(line) > 6 * self._settings.max_output_bytes + _MAX_REPLY_OVERHEAD:
                    raise ServerFault("the server's reply has no end")
            reply = json.loads(line)
            return Answer(_execution(reply), int(reply.get("costly", 0)))
        except OSError as error:
            raise ServerFault(f"the server stopped answering ({error})") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ServerFault(
                f"the server said {line[-500:].decode(errors='replace')!r}"
            ) from error


def _execution(reply: dict[str, Any]) -> Execution:
    if "fault" in reply:
        raise ServerFault(reply["fault"])
    variables = None
    if "variables" in reply:
        rows = (line.partition(" ") for line in reply["variables"].splitlines())
        variables = {name: digest or None for name, _, digest in rows}
    return Execution(Status(reply["status"]), reply.get("stdout", ""), reply["error"], variables)


@cache
def _sources() -> dict[str, str]:
    return {
        f"guest.{file.name[:-3]}".removesuffix(".__init__"): file.read_text("utf-8")
        for file in files(__package__).joinpath("guest").iterdir()
        if file.name.endswith(".py")
    }
