"""An object store as DuckDB should see it: with no request for what a listing has already told."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

_WHOLE_BYTES = 4 * 2**20
"""A file up to this size is fetched in one request."""
_READ_AHEAD_BYTES = 2**18
_NEVER_CHANGES = datetime.fromtimestamp(0, UTC)


class ListedFiles(AbstractFileSystem):
    """Files whose sizes are known, and which never change. Any other path goes to the store."""

    cachable = False

    def __init__(self, store: AbstractFileSystem) -> None:
        super().__init__()
        self._store = store
        # DuckDB reads a local disk by itself.
        self.protocol = "unused" if isinstance(store, LocalFileSystem) else store.protocol
        self._sizes: dict[str, int] = {}

    def add(self, sizes: Mapping[str, int]) -> None:
        """By URI."""
        self._sizes |= sizes

    def unstrip_protocol(self, name: str) -> str:
        return str(self._store.unstrip_protocol(name))

    def glob(self, path: str, *args: Any, **options: Any) -> Any:
        return [path] if path in self._sizes else self._store.glob(path, *args, **options)

    def info(self, path: str, **options: Any) -> Any:
        if path in self._sizes:
            return {"name": path, "size": self._sizes[path], "type": "file"}
        return self._store.info(path, **options)

    def modified(self, path: str) -> Any:
        return _NEVER_CHANGES if path in self._sizes else self._store.modified(path)

    def open(self, path: str, mode: str = "rb", *args: Any, **options: Any) -> Any:
        if mode != "rb" or (size := self._sizes.get(path)) is None:
            return self._store.open(path, mode, *args, **options)
        return _File(self._store, path, mode, _READ_AHEAD_BYTES, size=size)

    def ls(self, path: str, *args: Any, **options: Any) -> Any:
        return self._store.ls(path, *args, **options)

    def mkdir(self, path: str, *args: Any, **options: Any) -> None:
        self._store.mkdir(path, *args, **options)

    def mv(self, *args: Any, **options: Any) -> None:
        self._store.mv(*args, **options)

    def rm(self, path: str, *args: Any, **options: Any) -> None:
        self._store.rm(path, *args, **options)


class _File(AbstractBufferedFile):
    _whole: bytes | None = None

    def _fetch_range(self, start: int, end: int) -> bytes:
        if self.size > _WHOLE_BYTES:
            return bytes(self.fs.cat_file(self.path, start=start, end=end))
        if self._whole is None:
            self._whole = bytes(self.fs.cat_file(self.path))
        return self._whole[start:end]
