"""What confines a step: dropped capabilities, resource limits, Landlock and seccomp."""

import ctypes
import os
import resource
import signal
import struct
import sys

from . import seccomp
from .settings import MAX_DESCRIPTORS, MAX_SCRATCH_BYTES, SYSTEM_FILES, GuestFault, Settings

_libc = ctypes.CDLL(None, use_errno=True)
_prctl, _syscall = _libc.prctl, _libc.syscall
_prctl.argtypes = [ctypes.c_int] + [ctypes.c_ulong] * 4

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SECCOMP, _SET_FILTER, _NEW_LISTENER = {"x86_64": 317, "aarch64": 277}, 1, 8

_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = 2, 4, 8, 16, 32
_MAKE_DIR, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_READ = _READ_FILE | _READ_DIR
_WRITE = _WRITE_FILE | _TRUNCATE
_MANAGE = _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER


class Confinement:
    """Made once in the server, whose working directory is the scratch space."""

    def __init__(self, settings: Settings) -> None:
        self._memory = settings.memory_mb << 20
        self._file_size = max(MAX_SCRATCH_BYTES, settings.max_output_bytes) + 1
        self._server = os.getpid()
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)

        self._filter, self._header = _loadable(seccomp.build(os.uname().machine))
        self._words = memoryview(self._filter).cast("B").cast("I")
        self._pid_slots = [at for at, word in enumerate(self._words) if word == seccomp.OWN_PID]

        self._ruleset = _ruleset(settings)
        _drop_capabilities()
        _check(_prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs")
        # Where there is no Landlock, this keeps a step out of the server's /proc entries.
        _check(_prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0), "prctl")
        _limit(resource.RLIMIT_NOFILE, MAX_DESCRIPTORS)
        # Unlike 0, a limit of 1 also stops a core dump that is piped to a crash reporter.
        _limit(resource.RLIMIT_CORE, 1)

    def address_space(self) -> int:
        """The limit for a child forked now: what the server has mapped, plus the step's share."""
        return int(os.pread(self._statm, 32, 0).split()[0]) * resource.getpagesize() + self._memory

    def enter(self, address_space: int) -> None:
        """Confine the calling child of the server, for good."""
        self._restrict(address_space)
        for slot in self._pid_slots:
            self._words[slot] = os.getpid()
        _check(_prctl(_PR_SET_SECCOMP, 2, ctypes.addressof(self._header), 0, 0), "seccomp")

    def enter_gated(self, address_space: int) -> int:
        """Likewise, but it may ask to fork. Returns the descriptor on which its asking is heard."""
        self._restrict(address_space)
        machine = os.uname().machine
        _program, header = _loadable(seccomp.build(machine, gated=True))
        _check(gate := _syscall(_SECCOMP[machine], _SET_FILTER, _NEW_LISTENER, header), "seccomp")
        return int(gate)

    def _restrict(self, address_space: int) -> None:
        end_with_parent()
        if os.getppid() != self._server:
            raise GuestFault("the server is gone")
        _check(_prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0), "prctl")  # The server meters it in /proc.
        _limit(resource.RLIMIT_AS, address_space)
        _limit(resource.RLIMIT_FSIZE, self._file_size)
        if self._ruleset is not None:
            _check(_syscall(_RESTRICT_SELF, self._ruleset, 0), "Landlock")


def end_with_parent() -> None:
    _check(_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0), "prctl")


def _loadable(program: bytes) -> "tuple[ctypes.Array[ctypes.c_char], ctypes.Array[ctypes.c_char]]":
    """A filter in memory, and the header that points to it."""
    held = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(held))
    return held, ctypes.create_string_buffer(header)


def _ruleset(settings: Settings) -> int | None:
    """Landlock rules: read Python and its libraries, write the scratch space, and nothing else."""
    version = _syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 1:
        if settings.contained:
            return None
        raise GuestFault(
            f"this kernel offers no Landlock ({os.strerror(ctypes.get_errno())}), which takes "
            "Linux 5.13 or later with `landlock` in its `lsm=` list"
        )
    handled = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
    ruleset = _syscall(_CREATE_RULESET, struct.pack("Q", handled), ctypes.c_size_t(8), 0)
    _check(ruleset, "Landlock")

    readable = [*SYSTEM_FILES, *sys.path, os.path.join(sys.base_prefix, "lib")]
    readable += settings.host_files["readable"]
    rules = dict.fromkeys(filter(os.path.exists, readable), _READ)
    rules |= {os.devnull: _READ | _WRITE, ".": _READ | _WRITE | _MANAGE}
    for path, access in rules.items():
        if not os.path.isdir(path):
            access &= ~_READ_DIR
        fd = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", access & handled, fd)
        _check(_syscall(_ADD_RULE, ruleset, 1, rule, 0), f"Landlock, for {path},")
        os.close(fd)
    return int(ruleset)


def _drop_capabilities() -> None:
    """Drop all but CAP_DAC_READ_SEARCH, which root needs if Python is in a user's home."""
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    held = ctypes.create_string_buffer(24)
    _check(_libc.capget(header, held), "capget")
    read_search = struct.unpack_from("I", held)[0] & 1 << 2
    _check(_libc.capset(header, struct.pack("6I", read_search, read_search, 0, 0, 0, 0)), "capset")


def _limit(kind: int, value: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(kind, (value, value))


def _check(result: int, what: str) -> None:
    if result < 0:
        raise GuestFault(f"{what} failed: {os.strerror(ctypes.get_errno())}")
