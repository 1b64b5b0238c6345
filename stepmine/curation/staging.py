"""Output that appears whole or not at all, on a local disk or an object store."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stepmine.schemas.errors import StepmineError, StorageError, UsageError
from stepmine.schemas.locations import Location, resolve

MANIFEST = "manifest.json"
CARD = "README.md"
_UNFINISHED = ".stepmine-unfinished"


@contextmanager
def staged_file(out: Location) -> Iterator[Path]:
    """A local path to write. It takes the place of `out` if the block ends well."""
    fs, target = _locate(out)
    is_local = isinstance(fs, LocalFileSystem)
    if is_local and os.path.isdir(target):
        raise UsageError(f"{out} is a folder. Name a file.")
    if is_local and os.path.exists(target) and not os.path.isfile(target):
        yield Path(target)  # A pipe or a device, which a rename would destroy.
        return
    with _scratch(target, out, beside=is_local) as scratch:
        yield scratch / "new"
        with _writing(out):
            if is_local and _is_redirected_to(target):
                with (scratch / "new").open("rb") as new, open(target, "ab") as stream:
                    shutil.copyfileobj(new, stream)
            elif is_local:
                os.replace(scratch / "new", target)
            else:
                fs.put_file(str(scratch / "new"), target)


@contextmanager
def staged_export(out: Location, *, overwrite: bool) -> Iterator[Path]:
    """A local folder to fill. It takes the place of `out` if the block ends well.

    Where the folder cannot be renamed, as in an object store, the card and the manifest go last.
    Only an export's own files are ever deleted.
    """
    fs, target = _locate(out)
    _replaceable(fs, target, out, overwrite)
    renames = isinstance(fs, LocalFileSystem) and not _is_pinned(target)
    with _scratch(target, out, beside=renames) as scratch:
        (folder := scratch / "new").mkdir()
        yield folder
        old = _replaceable(fs, target, out, overwrite)
        with _writing(out):
            if renames:
                _swap(folder, target, scratch / "old" if old else None)
            else:
                _upload(fs, folder, target, old)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_unused(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UsageError(f"{folder} is in use. Name a new folder.")


def _is_redirected_to(file: str) -> bool:
    """Whether standard output or error goes to a file, whose earlier lines a rename would lose."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), os.stat(file)):
                return True
    return False


def _is_pinned(folder: str) -> bool:
    """A mount point cannot be replaced, and a shell would be left behind in its old folder."""
    return os.path.ismount(folder) or (os.path.isdir(folder) and os.path.samefile(folder, "."))


def _swap(folder: Path, target: str, aside: Path | None) -> None:
    if aside:
        os.rename(target, aside)
    try:
        os.rename(folder, target)
    except BaseException:
        if aside:
            os.rename(aside, target)
        raise


def _upload(fs: fsspec.AbstractFileSystem, folder: Path, target: str, old: set[str]) -> None:
    def closes(name: str) -> tuple[bool, bool]:
        return name == MANIFEST, name == CARD

    new = {file.name for file in folder.iterdir()}
    # This lets a later export tell the remains of a killed one from the user's own files.
    fs.pipe_file(f"{target}/{_UNFINISHED}", json.dumps({"files": sorted(old | new)}).encode())
    for name in sorted(old - {_UNFINISHED}, key=closes, reverse=True):
        fs.rm_file(f"{target}/{name}")
    for name in sorted(new, key=closes):
        fs.put_file(str(folder / name), f"{target}/{name}")
    fs.rm_file(f"{target}/{_UNFINISHED}")


def _replaceable(
    fs: fsspec.AbstractFileSystem, target: str, out: Location, overwrite: bool
) -> set[str]:
    """The names in the target folder, if an export may replace them all."""
    with _writing(out):
        if fs.isfile(target):
            raise UsageError(f"{out} is a file. Name a new folder.")
        paths = fs.ls(target, detail=False) if fs.exists(target) else []
        names = {path[len(target) :].strip("/") for path in paths} - {""}
        own = {MANIFEST, _UNFINISHED}
        listed: set[str] = set()
        for name in own & names:
            with suppress(ValueError, KeyError, TypeError):
                listed |= {*json.loads(fs.cat_file(f"{target}/{name}"))["files"], name}
    if foreign := names - listed:
        raise UsageError(
            f"{out} holds {min(foreign)}, which is no part of an export. Name a new folder."
        )
    if MANIFEST in names and not overwrite:
        raise UsageError(f"{out} already holds an export. Add --overwrite, or name a new folder.")
    return names


def _locate(out: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    try:
        fs, path = resolve(out, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot write to {out}: {error}") from error
    if isinstance(fs, LocalFileSystem) and (os.path.isfile(path) or os.path.isdir(path)):
        path = os.path.realpath(path)  # Replace what a link points to, and not the link.
    return fs, path.rstrip("/") or "/"


@contextmanager
def _scratch(target: str, out: Location, *, beside: bool) -> Iterator[Path]:
    """A hidden folder: `beside` a local target, so that a rename can publish it, or in TMPDIR."""
    parent, name = os.path.split(target)
    with _writing(out):
        if beside:
            os.makedirs(parent, exist_ok=True)
        scratch = tempfile.mkdtemp(".partial", f".{name}.", parent if beside else None)
    try:
        yield Path(scratch)
    except OSError as error:
        if error.errno is None:  # Arrow's way to pass on a failure of the query.
            raise
        raise StorageError(f"Cannot write {out}: {error.strerror}") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _writing(out: Location) -> Iterator[None]:
    try:
        yield
    except StepmineError:
        raise
    except Exception as error:  # Each object store's client has exceptions of its own.
        cause = getattr(error, "strerror", None) or error
        raise StorageError(f"Cannot write {out}: {cause}") from error
