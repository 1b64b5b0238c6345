"""What the host tells a server when it starts, and the limits that are the same for every job."""

from typing import NamedTuple, TypedDict

MAX_THREADS = 64
MAX_DESCRIPTORS = 64
MAX_FILES = 1000
MAX_SCRATCH_BYTES = 32 << 20
MAX_WRITTEN_BYTES = 256 << 20
"""Written in all, to any descriptor: this also counts files that have no name."""

SYSTEM_FILES = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store"),
    *("/etc/ld.so.cache", "/usr/share/zoneinfo", "/dev/urandom"),
)
"""What a step may read of the host, beside Python and its libraries."""

REPLAY_SLACK = 3
"""A replayed step gets this many times the time limit, so that timing noise cannot fail it."""
STARVED_SECONDS = 300
"""A step that wants the CPU and gets none for this long is a fault of the host."""


class HostFiles(TypedDict):
    """The libraries that are not on the interpreter's own path, but that steps may import."""

    modules: dict[str, str]
    """The file of each outermost module, by name."""
    metadata: dict[str, str]
    """The `.dist-info` folder of each library, by its normalised name."""
    readable: list[str]


class Settings(NamedTuple):
    timeout_seconds: float
    memory_mb: int
    max_output_bytes: int
    preload: list[str]
    """Built-in libraries to import before forking."""
    packages: list[str]
    """Modules of `sandbox.packages` to import after those."""
    host_files: HostFiles
    contained: bool
    """Whether the server is in a container, which hides the host's files even without Landlock."""


class GuestFault(Exception):
    """The sandbox failed, and no step is to blame."""
