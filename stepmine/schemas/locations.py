"""How callers name files and workspaces."""

import os
from typing import Any

Location = str | os.PathLike[str]
"""A local path or an fsspec URI."""

DEFAULT_WORKSPACE = "runs/default"


def resolve(location: Location, **options: Any) -> tuple[Any, str]:
    """The fsspec file system of a location, and its path there.

    In a URI, `::` chains file systems. In a local path it is part of a name.
    """
    import fsspec  # Every command imports this module, and not all of them open a file.

    text = os.fspath(location)
    if "://" in text.removeprefix("file://"):
        fs, path = fsspec.url_to_fs(text, **options)
        return fs, path
    local = fsspec.filesystem("file")
    return local, local._strip_protocol(text)
