"""Calling a function in a process of its own, which frees all its GPU memory when it ends."""

import os
import signal
from collections.abc import Sequence
from typing import Any

from stepmine import subprocesses

_REMEDY = "Run the same command again to resume from the last checkpoint."


def call(function: str, *arguments: Any, launcher: Sequence[str] = ()) -> Any:
    """Call `module:name`, and return its result or raise its StepmineError."""
    with subprocesses.start(function, *arguments, launcher=launcher) as child:
        try:
            return child.result("training", _REMEDY)
        finally:
            if child.process.poll() is None:  # After Ctrl-C: a launcher is slow to stop by itself.
                os.killpg(child.process.pid, signal.SIGKILL)
