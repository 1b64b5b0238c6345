"""What the host tells a server when it starts, and the limits that are the same for every job."""

from typing import NamedTuple

MAX_THREADS = 64
MAX_DESCRIPTORS = 64
MAX_FILES = 1000
MAX_SCRATCH_BYTES = 32 << 20
MAX_WRITTEN_BYTES = 256 << 20
"""Written in all, to any descriptor: this also counts files that have no name."""

REPLAY_SLACK = 3
"""An earlier step has passed the time limit once; noise must not fail it when it is replayed."""
STARVED_SECONDS = 300
"""A step that wants the CPU and gets none for this long is a fault of the host."""


class Settings(NamedTuple):
    timeout_seconds: float
    memory_mb: int
    max_output_bytes: int
    preload: list[str]
    """Libraries to import before forking."""
    packages: dict[str, str]
    """Folders of importable packages that are not on the interpreter's own path, by name."""
    contained: bool
    """A container hides the host's files, so a kernel without Landlock will do."""


class Fault(Exception):
    """The sandbox failed, and no step is to blame."""
