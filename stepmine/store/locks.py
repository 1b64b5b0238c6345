"""One process at a time, on a local disk."""

import fcntl
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from stepmine.schemas.errors import StorageError, UsageError
from stepmine.store.workspace import Workspace


def locked(path: Path, if_busy: str = "") -> IO[str]:
    """Open a lock file, and hold it until it is closed. With `if_busy`, raise that and never wait.

    Some network file systems have no locks. There every caller goes ahead.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    except OSError as error:
        raise StorageError(f"Cannot write {error.filename}: {error.strerror}") from error
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if if_busy else 0))
    except BlockingIOError:
        file.close()
        raise UsageError(if_busy) from None
    except OSError:
        pass
    return file


def importing_trees(workspace: Workspace) -> AbstractContextManager[object]:
    """On a local disk, imports of trees take turns, with each other and with discards."""
    return locked(Path(workspace.uri("import-trees.lock"))) if workspace.is_local else nullcontext()
