"""Which process wrote a file, and whether it still lives."""

import os
import socket
from collections.abc import Mapping
from typing import Any


def this_process() -> dict[str, Any]:
    return {"host": _host(), "pid": os.getpid()}


def has_ended(owner: Mapping[str, Any]) -> bool:
    """False for a process on another machine, of which nothing is known."""
    if owner["host"] == _host():
        try:
            os.kill(owner["pid"], 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return False


def _host() -> str:
    """Names the space in which this process's id has meaning; containers may share a host name."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()
