"""Calling a function in a new Python process, which ends when its parent does.

These are plain subprocesses: multiprocessing would run an unguarded `__main__` again, and refuses
to start children inside a daemonic Dask worker.
"""

import logging
import os
import pickle
import pkgutil
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepmine.schemas.errors import StepmineError

_POLL_SECONDS = 0.2


def child_environment() -> dict[str, str]:
    """The environment in which a child imports the same modules as this process."""
    path = dict.fromkeys([*filter(None, sys.path), str(Path(__file__).parents[1])])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen[bytes]
    folder: Path

    def result(self, role: str, remedy: str = "") -> Any:
        """Wait for the function's result, or raise its StepmineError.

        Any other failure is a StepmineError about "a `role` process". If the function raised, the
        child has printed its traceback, and the error carries it as a note.
        """
        while self.process.poll() is None:
            if failures := sorted(self.folder.glob("failure-*")):
                raise pickle.loads(failures[0].read_bytes())
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_POLL_SECONDS)
        status, reply = self.process.returncode, self.folder / "reply"
        result = pickle.loads(reply.read_bytes()) if reply.exists() else None
        if isinstance(result, StepmineError):
            raise result
        if not status and reply.exists():
            return result
        message = f"A {role} process ended with status {status}; its log above has the cause."
        error = StepmineError(f"{message} {remedy}".rstrip())
        for file in self.folder.glob("traceback-*"):
            error.add_note(file.read_text())
        raise error


@contextmanager
def start(
    function: str,
    *arguments: Any,
    launcher: Sequence[str] = (),
    on_abort: Callable[[], None] | None = None,
    environment: Mapping[str, str] = {},
) -> Iterator[Child]:
    """Call `module:name` in a child. Leaving the block aborts the child, if it still runs.

    A `launcher` is a module and its options that start several processes, of which rank 0 answers.
    The first error of any rank is the result at once.
    `on_abort` runs in the child before an abort, or when the child gets SIGTERM.
    """
    with tempfile.TemporaryDirectory(prefix="stepmine-call-") as folder:
        request = (function, arguments, on_abort, bool(launcher))
        Path(folder, "request").write_bytes(pickle.dumps(request))
        launch = ["-m", *launcher] if launcher else []
        with subprocess.Popen(
            [sys.executable, *launch, "-m", __name__, folder],
            stdin=subprocess.PIPE,  # Never written to: the child watches for it to close.
            stdout=2,  # Our standard output is for results, and libraries print their logs there.
            env=child_environment() | dict(environment),
            start_new_session=True,  # Ctrl-C goes to the parent alone.
        ) as process:
            yield Child(process, Path(folder))


def _serve(folder: Path) -> None:
    logging.basicConfig(format="%(message)s")
    function, arguments, on_abort, launched = pickle.loads((folder / "request").read_bytes())

    def abort(*_: object) -> None:
        try:
            if on_abort:
                on_abort()
        finally:
            shutil.rmtree(folder, ignore_errors=True)  # A killed parent cannot remove it.
            os._exit(1)

    def abort_with_parent() -> None:
        os.read(0, 1)
        abort()

    if on_abort:  # Slurm and systemd signal every process of a job, not the parent alone.
        signal.signal(signal.SIGTERM, abort)
    watcher = threading.Thread(target=abort_with_parent, daemon=True)
    watcher.start()
    rank = os.environ.get("RANK", "0") if launched else "0"
    try:
        result = pkgutil.resolve_name(function)(*arguments)
    except StepmineError as error:
        result = error
    except Exception as error:
        trace = traceback.format_exc()
        if not launched:
            (folder / f"traceback-{os.getpid()}").write_text(trace)
            raise
        print(trace, file=sys.stderr, flush=True)
        result = StepmineError(f"Process {rank} failed with {type(error).__name__}: {error}")
        result.add_note(trace)
    if launched and isinstance(result, StepmineError):
        (draft := folder / f"draft-{rank}").write_bytes(pickle.dumps(result))
        draft.rename(folder / f"failure-{time.time_ns()}")
        watcher.join()  # If it left now, its peers would bury the cause under errors of their own.
    if rank == "0":
        (folder / "reply").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
