"""A workspace's files, on any fsspec file system.

Nothing is overwritten, and no commit rests on a rename, so the same code is safe on object stores.
Paths are relative to the workspace unless a name says otherwise.
"""

import io
import json
import os
import secrets
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, Self

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem
from more_itertools import consume

from stepmine.schemas.columns import FORMAT_VERSION
from stepmine.schemas.errors import REPAIR_HINT, StepmineError, StorageError, UsageError
from stepmine.schemas.locations import Location, resolve

MARKER = "stepmine.json"
TRASH = "trash"
REQUESTS_AT_ONCE = 8
_BLOCK_BYTES = 32 * 2**20

Checksum = Mapping[str, int]
"""A file's `bytes` and `crc32`. What is not known is left out."""


class Damaged(StorageError):
    """A file is missing, or is not as it was written."""


def unique_name() -> str:
    """A name that no other writer will choose, and that sorts by the time it was made."""
    return f"{time.time_ns() // 1000:014x}-{secrets.token_hex(4)}"


def made_at(name: str) -> float:
    """When a `unique_name` was made, in seconds since the epoch."""
    return int(name.partition("-")[0], 16) / 1e6


def name_before(name: str) -> str:
    """A name that sorts just before another."""
    microseconds, _, rest = name.partition("-")
    return f"{int(microseconds, 16) - 1:014x}-{rest}"


def checksum(data: bytes) -> dict[str, int]:
    return {"bytes": len(data), "crc32": zlib.crc32(data)}


def json_crc32(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())


def parquet_bytes(rows: pa.Table, row_group_size: int | None = None) -> bytes:
    sink = io.BytesIO()
    pq.write_table(
        rows, sink, compression="zstd", row_group_size=row_group_size, write_page_checksum=True
    )
    return sink.getvalue()


@dataclass(frozen=True)
class Workspace:
    fs: fsspec.AbstractFileSystem
    root: str

    @classmethod
    def open(cls, location: Location, *, create: bool = False) -> Self:
        """Open the workspace at a path or URI. With `create`, start one if there is none."""
        try:
            fs, root = resolve(location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UsageError(f"Cannot open the workspace {location}: {error}") from error
        workspace = cls(fs, root.rstrip("/"))
        if not workspace.exists(MARKER):
            if not create:
                raise UsageError(
                    f"There is no workspace at {location}. Start one with `stepmine import`, "
                    "or name another with --workspace."
                )
            with suppress(FileExistsError):
                workspace.write_json(MARKER, {"format": FORMAT_VERSION})
        # A marker that does not parse was cut short while the workspace was still empty.
        marker = workspace.read_json([MARKER]).get(MARKER, {})
        if marker.get("format", FORMAT_VERSION) > FORMAT_VERSION:
            raise UsageError(
                f"The workspace {location} has format {marker['format']}, and this stepmine reads "
                f"up to format {FORMAT_VERSION}. Upgrade stepmine."
            )
        return workspace

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def uri(self, path: str = "") -> str:
        """The absolute path or URI of a file, or of the workspace itself."""
        full = self._full(path)
        return full if self.is_local else str(self.fs.unstrip_protocol(full))

    def exists(self, path: str) -> bool:
        with self._naming("read", path):
            return bool(self.fs.exists(self._full(path)))

    def sizes(self, folder: str) -> dict[str, int]:
        """Every file at any depth under a folder, in name order, with its size in bytes."""
        with self._naming("list", folder):
            if "s3" in self.fs.protocol:  # Or an empty folder costs two more requests.
                found = self.fs.find(self.root, prefix=f"{folder}/", detail=True)
            else:
                found = self.fs.find(self._full(folder), detail=True)
        # Some object stores list an emptied folder as if it were a file.
        names = (name for name in sorted(found) if name.startswith(f"{self._full(folder)}/"))
        return {
            name[len(self.root) + 1 :]: found[name]["size"] for name in names if name[-1] != "/"
        }

    @contextmanager
    def reader(self, path: str) -> Iterator[IO[bytes]]:
        with self._naming("read", path), self.fs.open(self._full(path), "rb") as file:
            yield file

    @contextmanager
    def writer(self, path: str) -> Iterator[IO[bytes]]:
        """Create a file, durably. Raises FileExistsError if the name is taken."""
        full = self._full(path)
        with self._naming("write", path):
            if self.is_local:
                os.makedirs(os.path.dirname(full), exist_ok=True)
            with self.fs.open(full, "xb") as file:
                yield file
                if self.is_local:
                    file.flush()
                    os.fsync(file.fileno())

    def write_json(self, path: str, value: Any) -> None:
        with self.writer(path) as file:
            file.write(json.dumps(value, indent=1).encode() + b"\n")

    def read_json(self, paths: Sequence[str]) -> dict[str, Any]:
        """Read many JSON files at once. One that is gone, or was cut short, is left out."""
        if not paths:
            return {}
        full = [self._full(path) for path in paths]
        with self._naming("read", paths[0]):
            contents = self.fs.cat_ranges(full, None, None, on_error="return")
        values = {}
        for path, content in zip(paths, contents, strict=True):
            with self._naming("read", path), suppress(FileNotFoundError, ValueError):
                if isinstance(content, Exception):
                    raise content
                values[path] = json.loads(content)
        return values

    def write_table(
        self, path: str, rows: pa.Table, *, row_group_size: int | None = None
    ) -> Checksum:
        """Write a Zstd Parquet file."""
        data = parquet_bytes(rows, row_group_size)
        with self.writer(path) as file:
            file.write(data)
        return checksum(data)

    def read_table(self, path: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self.reader(path) as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read(columns)

    def read_checked(self, path: str, expected: Checksum) -> bytes:
        """A file's bytes. Raises Damaged if it is missing or differs from what is expected."""
        with self._present(path):
            data: bytes = self.fs.cat_file(self._full(path))
        self._compare(path, checksum(data), expected)
        return data

    def verify(self, path: str, expected: Checksum) -> None:
        """As `read_checked`, with little of the file in memory at a time."""
        if expected.get("bytes", 0) <= _BLOCK_BYTES:
            self.read_checked(path, expected)
            return
        size = crc32 = 0
        with self._present(path), self.fs.open(self._full(path), "rb", cache_type="none") as file:
            while block := file.read(_BLOCK_BYTES):
                size, crc32 = size + len(block), zlib.crc32(block, crc32)
        self._compare(path, {"bytes": size, "crc32": crc32}, expected)

    def checked_table(self, path: str, expected: Checksum) -> pa.Table:
        """A file's rows, likewise. Parquet's own checksums are tested too; they cover its pages."""
        data = pa.BufferReader(self.read_checked(path, expected))
        try:
            return pq.ParquetFile(data, page_checksum_verification=True).read()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise Damaged(
                f"{self.uri(path)} is damaged: it does not parse. {REPAIR_HINT}"
            ) from error

    def whole_table(self, path: str, expected: Checksum | None = None) -> pa.Table | None:
        """None if the file is missing or damaged. A store that cannot be reached raises."""
        with suppress(Damaged):
            return self.checked_table(path, expected or {})
        return None

    def discard(self, paths: Sequence[str]) -> None:
        """Move files to the same paths under `trash/`. One that is already gone is no error."""
        for path in filter(self.exists, paths):
            target = f"{TRASH}/{path}"
            if self.exists(target):
                target += f".{unique_name()}"
            self.move(path, target)

    def move(self, source: str, target: str) -> None:
        """A file that is already gone is no error."""
        with self._naming("move", source), suppress(FileNotFoundError):
            if self.is_local:
                os.makedirs(os.path.dirname(self._full(target)), exist_ok=True)
                shutil.move(self._full(source), self._full(target))
            else:
                self.fs.cp_file(self._full(source), self._full(target))
                self.fs.rm_file(self._full(source))

    def delete(self, paths: Sequence[str]) -> None:
        """Remove files for good. One that is already gone is no error."""

        def remove(path: str) -> None:
            with self._naming("delete", path), suppress(FileNotFoundError):
                self.fs.rm_file(self._full(path))

        if self.is_local or len(paths) <= REQUESTS_AT_ONCE:
            consume(map(remove, paths))
        else:
            with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
                consume(pool.map(remove, paths))

    def delete_folder(self, folder: str) -> None:
        if self.is_local:
            shutil.rmtree(self._full(folder), ignore_errors=True)
        else:
            self.delete(list(self.sizes(folder)))

    @contextmanager
    def _present(self, path: str) -> Iterator[None]:
        with self._naming("read", path):
            try:
                yield
            except FileNotFoundError:
                raise Damaged(f"{self.uri(path)} is missing. {REPAIR_HINT}") from None

    def _compare(self, path: str, found: Checksum, expected: Checksum) -> None:
        if any(expected.get(key, value) != value for key, value in found.items()):
            raise Damaged(f"{self.uri(path)} is damaged: it fails its checksum. {REPAIR_HINT}")

    def _full(self, path: str) -> str:
        return f"{self.root}/{path}" if path else self.root

    @contextmanager
    def _naming(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except (FileExistsError, StepmineError):
            raise
        except Exception as error:
            if _lost_a_race(error):
                raise FileExistsError(self.uri(path)) from error
            # Each object store's client has exceptions of its own, with no common base.
            foreign = type(error).__module__.partition(".")[0] not in ("builtins", "stepmine")
            if not (foreign or isinstance(error, OSError)):
                raise
            cause = getattr(error, "strerror", None) or error
            raise StorageError(f"Cannot {verb} {self.uri(path)}: {cause}") from error


def _lost_a_race(error: Exception) -> bool:
    """Whether S3 refused a conditional write. For a small file, s3fs raises a plain OSError."""
    response = getattr(error.__cause__, "response", None)
    code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
    return code in ("PreconditionFailed", "ConditionalRequestConflict")
