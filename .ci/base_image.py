"""Make a Docker base image from this interpreter and its sympy, numpy and scipy.

It stands in for python:3.11-slim where no image can be pulled: `python base_image.py NAME`.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from importlib.util import find_spec
from pathlib import Path

import docker

UNUSED = {"test", "idlelib", "tkinter", "ensurepip", "site-packages", "dist-packages"}


def contents() -> dict[str, Path]:
    """Each path in the image, with the file or folder that it copies."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    paths = {"usr/local/bin/python": Path(sys.executable), "bin/sh": Path("/bin/sh")}
    for entry in stdlib.iterdir():
        if entry.name not in UNUSED and not entry.name.startswith("config-") and entry.exists():
            paths[f"usr/local/{sys.platlibdir}/{stdlib.name}/{entry.name}"] = entry
    for name in ("sympy", "mpmath", "numpy", "scipy"):
        folder = Path(find_spec(name).origin).parent
        for entry in filter(Path.exists, (folder, folder.with_suffix(".libs"))):
            paths[f"opt/packages/{entry.name}"] = entry

    binaries = [sys.executable, "/bin/sh"]
    binaries += [str(file) for path in paths.values() for file in path.rglob("*.so")]
    linked = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    for name, library in re.findall(r"^\t(?:(\S+) => )?(/\S+)", linked, re.MULTILINE):
        if ".libs/" not in library:
            paths[f"usr/lib/{os.path.basename(name)}" if name else library[1:]] = Path(library)
    return paths


def public(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.mode |= 0o555
    return None if member.name.endswith(("/tests", ".opt-1.pyc", ".opt-2.pyc")) else member


def main(name: str) -> None:
    with tempfile.NamedTemporaryFile() as archive:
        with tarfile.open(archive.name, "w", dereference=True) as tar:
            for target, source in contents().items():
                tar.add(source, target, filter=public)
        changes = ["ENV PATH=/usr/local/bin:/bin", "ENV PYTHONPATH=/opt/packages"]
        engine = docker.from_env(timeout=600).api
        engine.import_image_from_file(archive.name, repository=name, changes=changes)
        engine.inspect_image(name)


if __name__ == "__main__":
    main(sys.argv[1])
