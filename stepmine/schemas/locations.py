"""How callers name files and workspaces."""

import os

Location = str | os.PathLike[str]
"""A local path or an fsspec URI."""

DEFAULT_WORKSPACE = "runs/default"
