"""The `process` back end: fork servers as child processes, confined by the Linux kernel."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec

from stepmine.sandbox.guest import scratch
from stepmine.sandbox.guest.settings import HostFiles
from stepmine.sandbox.packages import BUILT_IN, Packages
from stepmine.sandbox.server import Channel, ServerFault, arguments, environment
from stepmine.schemas.errors import SandboxUnavailable

_USE_DOCKER = "start Docker and use `--set sandbox.backend=docker`"


class ProcessBackend:
    remedy = f"Where this machine cannot confine a process, {_USE_DOCKER}."
    contained = False

    def __init__(self, packages: Packages) -> None:
        if sys.platform != "linux":
            raise SandboxUnavailable(
                f"The process sandbox needs Linux, and this is {sys.platform}. Install Docker "
                f"Desktop, Colima or another engine; then {_USE_DOCKER}."
            )
        self.host_files = _host_files(packages)

    def launch(self) -> "_Child":
        try:
            return _Child()
        except OSError as error:
            raise ServerFault(f"a server could not be started ({error})") from error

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


class _Child(Channel):
    """A server cleans up and exits when its socket closes, even if this process is killed."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._scratch = tempfile.mkdtemp(prefix="stepmine-sandbox-")
            # Some interpreters cannot find their own shared library without it.
            loader = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-S", *arguments()],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    cwd=self._scratch,
                    env=environment(self._scratch) | loader,
                    start_new_session=True,
                )
            except OSError:
                self._socket.close()
                os.rmdir(self._scratch)
                raise

    def close(self) -> None:
        self.interrupt()
        self._socket.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with suppress(OSError):  # Only a server that was killed leaves it behind.
            scratch.clear(self._scratch)
            os.rmdir(self._scratch)
