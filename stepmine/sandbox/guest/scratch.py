"""The scratch space, which is the server's working directory."""

import os
from contextlib import suppress
from itertools import count

from .settings import MAX_FILES, MAX_SCRATCH_BYTES


def overfull() -> bool:
    """Whether it holds too many files or bytes, or a folder that cannot be listed."""
    folders, files, size = ["."], 0, 0
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    files += 1
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    else:
                        with suppress(FileNotFoundError):
                            size += entry.stat(follow_symlinks=False).st_size
                    if files > MAX_FILES or size > MAX_SCRATCH_BYTES:
                        return True
        except (FileNotFoundError, NotADirectoryError):
            continue  # The step is still at work.
        except OSError:
            return True
    return False


def clear(root: str = ".") -> None:
    """Empty it, whatever the permissions. Nested folders move to the top, so any depth works."""
    names = (os.path.join(root, f"moved-{os.urandom(8).hex()}") for _ in count())
    while entries := list(os.scandir(root)):
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry)
                continue
            os.chmod(entry, 0o700)
            for inner in list(os.scandir(entry)):
                if inner.is_dir(follow_symlinks=False):
                    os.chmod(inner, 0o700)
                    os.rename(inner, next(names))
                else:
                    os.unlink(inner)
            os.rmdir(entry)
