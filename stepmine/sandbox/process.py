"""The `process` back end: fork servers as child processes, confined by the Linux kernel."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

from stepmine.sandbox.guest import scratch
from stepmine.sandbox.guest.settings import HostFiles
from stepmine.sandbox.packages import BUILT_IN, Packages
from stepmine.sandbox.server import Channel, ServerFault, arguments, environment
from stepmine.schemas.errors import SandboxUnavailable

_USE_DOCKER = "start Docker and use `--set sandbox.backend=docker`"


class ProcessBackend:
    remedy = f"With no Landlock, use `--set sandbox.backend=bubblewrap`; or {_USE_DOCKER}."
    contained = False

    def __init__(self, packages: Packages) -> None:
        if sys.platform != "linux":
            raise SandboxUnavailable(
                f"The process sandbox needs Linux, and this is {sys.platform}. Install Docker "
                f"Desktop, Colima or another engine; then {_USE_DOCKER}."
            )
        self.host_files = _host_files(packages)

    def launch(self) -> "Child":
        try:
            return self._start()
        except OSError as error:
            raise ServerFault(f"a server could not be started ({error})") from error

    def _start(self) -> "Child":
        return _InTemporaryFolder()

    def close(self) -> None:
        """Closing each channel has already removed everything."""


def _host_files(packages: Packages) -> HostFiles:
    files = HostFiles(modules={}, metadata={}, readable=[])
    for library in packages.libraries:
        files["modules"] |= library.modules
        files["metadata"][library.name] = library.metadata_folder
        files["readable"] += library.paths
    for name in BUILT_IN:
        folder = _folder(name)
        files["modules"][name] = os.path.join(folder, "__init__.py")
        # Wheels keep their shared libraries next door.
        files["readable"] += [folder, folder + ".libs"]
    return files


def _folder(package: str) -> str:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise SandboxUnavailable(f"Steps need {package}. Install it: pip install {package}")
    return os.path.dirname(spec.origin)


class Child(Channel):
    """A server cleans up and exits when its socket closes, even if this process is killed."""

    def __init__(self, python: Sequence[str], scratch: str, folder: str) -> None:
        """`python` is the command that starts the interpreter, and is run in `folder`."""
        self._socket, theirs = socket.socketpair()
        # Some interpreters cannot find their own shared library without it.
        loader = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [*python, "-S", *arguments()],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    cwd=folder,
                    env=environment(scratch) | loader,
                    start_new_session=True,
                )
            except OSError:
                self._socket.close()
                raise

    def close(self) -> None:
        self.interrupt()
        self._socket.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class _InTemporaryFolder(Child):
    def __init__(self) -> None:
        self._scratch = tempfile.mkdtemp(prefix="stepmine-sandbox-")
        try:
            super().__init__([sys.executable], self._scratch, self._scratch)
        except OSError:
            os.rmdir(self._scratch)
            raise

    def close(self) -> None:
        super().close()
        with suppress(OSError):  # Only a server that was killed leaves it behind.
            scratch.clear(self._scratch)
            os.rmdir(self._scratch)
