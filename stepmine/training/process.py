"""Calling a function in a process of its own, which gives all GPU memory back when it ends."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from stepmine.schemas.errors import StepmineError


def call(function: str, *arguments: Any, launcher: Sequence[str] = ()) -> Any:
    """Call `module:name`, and return its result or raise its StepmineError.

    A `launcher` is a module and its options that start several processes. The first one answers.
    """
    with tempfile.TemporaryDirectory(prefix="stepmine-call-") as scratch:
        request, reply = Path(scratch, "request"), Path(scratch, "reply")
        request.write_bytes(pickle.dumps((os.getpid(), function, arguments)))
        command = [
            sys.executable,
            *(["-m", *launcher] if launcher else []),
            "-m",
            __name__,
            scratch,
        ]
        # Standard output is for results, and trainers print their logs there.
        with subprocess.Popen(command, stdout=2, start_new_session=True) as child:
            try:
                status = child.wait()
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                raise
        result = pickle.loads(reply.read_bytes()) if reply.exists() else None
        if isinstance(result, StepmineError):
            raise result
        if status or not reply.exists():
            raise StepmineError(
                f"A training process ended with status {status}; its log above has the cause. "
                "Run the same command again to resume from the last checkpoint."
            )
        return result


def _end_with(caller: int) -> None:
    with suppress(ProcessLookupError):
        while True:
            os.kill(caller, 0)
            time.sleep(0.5)
    os._exit(1)


def _serve(scratch: Path) -> None:
    logging.basicConfig(format="%(message)s")
    caller, function, arguments = pickle.loads((scratch / "request").read_bytes())
    threading.Thread(target=_end_with, args=(caller,), daemon=True).start()
    module, _, name = function.partition(":")
    try:
        result = getattr(import_module(module), name)(*arguments)
    except StepmineError as error:
        result = error
    if os.environ.get("RANK", "0") == "0":
        (scratch / "reply").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
