"""From the paths, globs, folders and URIs that a user names to files that can be read."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from glob import has_magic
from pathlib import Path, PurePosixPath

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import Location, resolve
from stepmine.store.workspace import MARKER

Locations = Location | Sequence[Location]

_DATA_SUFFIX = re.compile(
    r"\.(jsonl?|ndjson|[ct]sv|parquet|xls[xm])(\.(gz|bz2|xz|zst))?$", re.IGNORECASE
)
TEXT_SUFFIX = re.compile(r"\.(txt|text|md|markdown|rst|tex)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_SHARD_SUFFIX = re.compile(r"[-_]\d+-of-\d+.*")
_BOOKKEEPING = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}


@dataclass(frozen=True)
class Source:
    fs: fsspec.AbstractFileSystem
    path: str
    name: str
    """The real path, or the URI less any password or token. It is the file's identity."""
    sheet: str | None = None

    def in_sheet(self, sheet: str) -> "Source":
        """One sheet of a workbook. Each is a source of its own, as each has its own row numbers."""
        return replace(self, name=f"{self.name}#{sheet}", sheet=sheet)

    @property
    def suffix(self) -> str:
        """The format that the name claims, such as `jsonl` for `a.JSONL.gz`, or else nothing."""
        match = _DATA_SUFFIX.search(self.name)
        return match[1].lower() if match else ""

    @property
    def set_name(self) -> str:
        """The default name of its problem set. The shards of one set share it."""
        if self.sheet:
            return self.sheet
        path = PurePosixPath(_DATA_SUFFIX.sub("", self.name))
        stem = _SHARD_SUFFIX.sub("", path.name)
        return path.parent.name if stem.isdigit() else stem

    @contextmanager
    def fetched(self) -> Iterator[Path]:
        """The file on a local disk, where it can be read more than once."""
        if isinstance(self.fs, LocalFileSystem) and os.path.isfile(self.path):
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory(prefix="stepmine-") as folder:
            copy = Path(folder, "copy")
            with _naming(self.name):
                self.fs.get_file(self.path, str(copy))
            yield copy


def find_sources(locations: Iterable[Locations], *, texts: bool = False) -> list[Source]:
    """Every file named, once each: in the order given, and by name within a folder or glob.

    With `texts`, a folder's plain text files count too.
    """
    groups = ([each] if isinstance(each, str | os.PathLike) else each for each in locations)
    names = [os.fspath(location) for group in groups for location in group]
    sources = [source for name in names for source in _expand(name, texts)]
    return list({source.name: source for source in sources}.values())


def _expand(location: str, texts: bool) -> list[Source]:
    shown = _without_secrets(location)
    if not location:
        raise UsageError("A problem file's name is empty. Give a path, a glob or a URI.")
    with _naming(shown):
        fs, path = resolve(location)
        if location.startswith(("http://", "https://")):
            return [Source(fs, path, shown)]
        if fs.exists(path):
            paths = _data_files(fs, path, texts) if fs.isdir(path) else [path]
        elif has_magic(path):
            found = fs.glob(path, detail=True)
            paths = sorted(name for name in found if found[name]["type"] != "directory")
        else:
            raise UsageError(f"There is no file {shown}. Check the path.")
    if not paths:
        kinds = f"{'text, ' * texts}JSON, CSV, TSV, Excel or Parquet"
        raise UsageError(f"Found no {kinds} file in {shown}. Check the path.")
    identify = os.path.realpath if isinstance(fs, LocalFileSystem) else fs.unstrip_protocol
    return [Source(fs, path, _printable(identify(path))) for path in paths]


def _data_files(fs: fsspec.AbstractFileSystem, folder: str, texts: bool) -> list[str]:
    paths = fs.find(folder)
    # The default workspace lies below the current folder, and its tables are no problem files.
    workspaces = tuple(path.removesuffix(MARKER) for path in paths if path.endswith(f"/{MARKER}"))

    def is_data(path: str) -> bool:
        parts = PurePosixPath(path).relative_to(folder).parts
        hidden = any(part.startswith((".", "_", "~$")) for part in parts)
        is_known = _DATA_SUFFIX.search(path) or (texts and TEXT_SUFFIX.search(path))
        return bool(is_known) and not hidden and parts[-1] not in _BOOKKEEPING

    return sorted(path for path in paths if is_data(path) and not path.startswith(workspaces))


def _without_secrets(location: str) -> str:
    if "://" not in location:
        return location
    location = re.sub(r"(?<=://)[^/]*:[^/]*@", "", location)
    return location.partition("?")[0] if location.startswith("http") else location


def _printable(path: str) -> str:
    return path.encode(errors="backslashreplace").decode()


@contextmanager
def _naming(shown: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except FileNotFoundError as error:
        raise UsageError(f"There is no file {shown}. Check the path.") from error
    except Exception as error:  # Each store's client has exceptions of its own.
        cause = getattr(error, "message", None) or getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {shown}: {cause}") from error
