"""The `bubblewrap` back end, for Linux with neither Landlock nor Docker.

Each fork server runs in namespaces of its own, in which only Python and its libraries exist.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from stepmine.sandbox.guest.settings import SYSTEM_FILES
from stepmine.sandbox.packages import Packages
from stepmine.sandbox.process import Child, ProcessBackend
from stepmine.schemas.errors import SandboxUnavailable

_NOBODY, _SCRATCH = "65534", "/scratch"
_INTERPRETER = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
"""Not that of a virtual environment, which would need more files to find its way."""


class BubblewrapBackend(ProcessBackend):
    remedy = (
        "It needs user namespaces: `sysctl user.max_user_namespaces` must be above 0, and on "
        "Ubuntu 24.04 or later AppArmor must allow them to bwrap."
    )
    contained = True

    def __init__(self, packages: Packages) -> None:
        super().__init__(packages)
        if (program := shutil.which("bwrap")) is None:
            raise SandboxUnavailable(
                "The bubblewrap sandbox needs `bwrap` on the PATH. Install the package bubblewrap, "
                "which conda-forge has too, for those without root."
            )
        self._command = [program, "--unshare-all", "--unshare-user", "--cap-drop", "ALL"]
        self._command += ["--uid", _NOBODY, "--gid", _NOBODY, "--hostname", "sandbox", "--as-pid-1"]
        for path in dict.fromkeys([*SYSTEM_FILES, *_python(), *self.host_files["readable"]]):
            if os.path.exists(path):
                self._command += [
                    "--dev-bind" if path.startswith("/dev/") else "--ro-bind",
                    path,
                    path,
                ]
        self._command += ["--dev-bind", os.devnull, os.devnull]
        self._command += ["--proc", "/proc", "--remount-ro", "/proc"]
        self._command += ["--tmpfs", _SCRATCH, "--chdir", _SCRATCH, "--remount-ro", "/"]

    def _start(self) -> Child:
        return Child([*self._command, _INTERPRETER], _SCRATCH, folder="/")


def _python() -> list[str]:
    """The interpreter, and the folders that it loads from."""
    libraries = [os.path.join(sys.base_prefix, "lib"), sysconfig.get_path("stdlib")]
    loader = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    return [*libraries, *filter(_has_python, loader), _INTERPRETER]


def _has_python(folder: str) -> bool:
    return os.path.isabs(folder) and any(Path(folder).glob("libpython*"))
