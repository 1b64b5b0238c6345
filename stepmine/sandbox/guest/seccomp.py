"""The system calls that a step may make, as a seccomp filter. Any other fails with EPERM.

A list of what is allowed also shuts out what Landlock does not see: sockets, new processes, signals
to others, ptrace, chmod, chown, utime, xattrs, file locks, scheduling, System V IPC, keyrings,
io_uring, and memory outside the address space (memfd, shared mappings).
"""

import errno
import os
import struct

from .settings import GuestFault

# By name, the number on x86_64 and on aarch64; "-" where there is no such call.
_FREE = """
    read 0 63  write 1 64  close 3 57  lseek 8 62  pread64 17 67  pwrite64 18 68  readv 19 65
    writev 20 66  dup 32 23  dup2 33 -  dup3 292 24  pipe 22 -  pipe2 293 59  close_range 436 436
    poll 7 -  ppoll 271 73  select 23 -  pselect6 270 72  fsync 74 82  ftruncate 77 46

    stat 4 -  fstat 5 80  lstat 6 -  newfstatat 262 79  statx 332 291  access 21 -
    faccessat 269 48  faccessat2 439 439  readlink 89 -  readlinkat 267 78  getdents64 217 61
    getcwd 79 17  chdir 80 49  fchdir 81 50  umask 95 166  mkdir 83 -  mkdirat 258 34  rmdir 84 -
    unlink 87 -  unlinkat 263 35  rename 82 -  renameat 264 38  renameat2 316 276

    mprotect 10 226  munmap 11 215  brk 12 214  mremap 25 216  madvise 28 233

    rt_sigaction 13 134  rt_sigprocmask 14 135  rt_sigreturn 15 139  sigaltstack 131 132
    pause 34 -  alarm 37 -  getitimer 36 102  setitimer 38 103  restart_syscall 219 128
    nanosleep 35 101  clock_nanosleep 230 115  clock_gettime 228 113  clock_getres 229 114
    gettimeofday 96 169  time 201 -  times 100 153  getrusage 98 165

    futex 202 98  set_robust_list 273 99  rseq 334 293  sched_yield 24 124  exit 60 93
    exit_group 231 94  getpid 39 172  getppid 110 173  gettid 186 178  getuid 102 174
    geteuid 107 175  getgid 104 176  getegid 108 177  uname 63 160  sysinfo 99 179
    getrlimit 97 163  sched_getaffinity 204 123  getcpu 309 168  getrandom 318 278
"""
_CHECKED = """
    open 2 -  openat 257 56  mmap 9 222  ioctl 16 29  fcntl 72 25  clone 56 220  kill 62 129
    tgkill 234 131  prlimit64 302 261
"""
GATED = "prctl 157 167  sendmsg 46 211"
_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_CLONE3 = 435

_LOAD, _AND, _RETURN = 0x20, 0x54, 0x06
_EQUALS, _AT_LEAST, _ANY_BIT = 0x15, 0x35, 0x45
_ALLOW, _KILL, _ERRNO = 0x7FFF0000, 0x80000000, 0x00050000
_DENY, _ASK = _ERRNO | errno.EPERM, 0x7FC00000

_CLONE_THREAD, _MAP_SHARED, _SIGKILL = 0x10000, 0x1, 9
_FORK = 0x01200011
"""The flags of `clone` with which the C library forks."""
_PR_SET_PDEATHSIG = 1
_TCGETS, _FIONBIO, _FIONCLEX, _FIOCLEX = 0x5401, 0x5421, 0x5450, 0x5451
_DUPLICATE_AND_FLAGS = (0, 1, 2, 3, 4, 1030)

OWN_PID = 0x7E57AB1E
"""Stands in the filter for the pid of the process that will install it."""


def numbers(machine: str, table: str = _FREE + _CHECKED) -> dict[str, int]:
    """The numbers of the calls that the filter knows."""
    words = table.split()
    column = words[1 + _ARCHITECTURES[machine][0] :: 3]
    return {name: int(n) for name, n in zip(words[::3], column, strict=True) if n != "-"}


def build(machine: str, *, gated: bool = False) -> bytes:
    """The filter, in classic BPF. If `gated`, a fork or a signal waits for the server's word."""
    if machine not in _ARCHITECTURES:
        raise GuestFault(
            f"system calls can be filtered on x86_64 and aarch64, but not on {machine}"
        )
    checks = {
        "open": _opening(1),
        "openat": _opening(2),
        "mmap": _argument(3) + _when(_ANY_BIT, _MAP_SHARED, _end(_DENY)) + _end(_ALLOW),
        "ioctl": _only(1, (_TCGETS, _FIONBIO, _FIONCLEX, _FIOCLEX), _ERRNO | errno.ENOTTY),
        "fcntl": _only(1, _DUPLICATE_AND_FLAGS),
        "clone": _argument(0) + _when(_ANY_BIT, _CLONE_THREAD, _end(_ALLOW)) + _end(_DENY),
        "kill": _signalling(1),
        "tgkill": _signalling(2),
        "prlimit64": _only(0, (0,)),
    }
    checks |= _gates() if gated else {}
    program = _op(_LOAD, 4) + _op(_EQUALS, _ARCHITECTURES[machine][1], 1) + _end(_KILL)
    program += _op(_LOAD, 0)
    known = numbers(machine, _CHECKED + GATED)
    program += b"".join(_when(_EQUALS, known[n], checks[n]) for n in checks if n in known)
    free = set(numbers(machine, _FREE).values())
    edges = [n for n in range(max(free) + 2) if (n in free) != (n - 1 in free)]
    return program + _search(sorted({0, _CLONE3, *edges}), free)


def _gates() -> dict[str, bytes]:
    """`sendmsg` hands the gate to the server. That socket is closed before any step runs."""
    thread = _when(_ANY_BIT, _CLONE_THREAD, _end(_ALLOW))
    death_signal = _argument(1) + _when(_EQUALS, _SIGKILL, _end(_ASK)) + _end(_DENY)
    return {
        "clone": _argument(0) + thread + _when(_EQUALS, _FORK, _end(_ASK)) + _end(_DENY),
        "prctl": _argument(0) + _when(_EQUALS, _PR_SET_PDEATHSIG, death_signal) + _end(_DENY),
        "kill": _end(_ASK),
        "tgkill": _end(_ASK),
        "sendmsg": _end(_ALLOW),
    }


def _search(starts: list[int], free: set[int]) -> bytes:
    """A binary search over ranges of call numbers. A linear filter is slow to install."""
    if len(starts) > 1:
        half = len(starts) // 2
        above, below = _search(starts[half:], free), _search(starts[:half], free)
        return _when(_AT_LEAST, starts[half], above) + below
    if starts[0] in free:
        return _end(_ALLOW)
    # ENOSYS makes the C library fall back from a recent call to an older one that can be checked.
    return _end(_ERRNO | errno.ENOSYS if starts[0] >= _CLONE3 else _DENY)


def _opening(flags: int) -> bytes:
    """Before Linux 6.2, Landlock misses O_TRUNC on a file that is not opened for writing."""
    return (
        _argument(flags)
        + _op(_AND, os.O_TRUNC | os.O_ACCMODE)
        + _when(_EQUALS, os.O_TRUNC, _end(_DENY))
        + _when(_EQUALS, os.O_TRUNC | os.O_ACCMODE, _end(_DENY))
        + _end(_ALLOW)
    )


def _signalling(signal: int) -> bytes:
    """A step may signal only itself. Its SIGKILL becomes SIGSYS, to tell it from the host's."""
    own = _argument(signal) + _when(_EQUALS, _SIGKILL, _end(_KILL)) + _end(_ALLOW)
    return _argument(0) + _when(_EQUALS, OWN_PID, own) + _end(_DENY)


def _only(index: int, values: tuple[int, ...], otherwise: int = _DENY) -> bytes:
    tests = [_op(_EQUALS, value, len(values) - at) for at, value in enumerate(values)]
    return _argument(index) + b"".join(tests) + _end(otherwise) + _end(_ALLOW)


def _argument(index: int) -> bytes:
    """Load an argument's low half, which holds all that is checked here."""
    return _op(_LOAD, 16 + 8 * index)


def _when(test: int, value: int, then: bytes) -> bytes:
    return _op(test, value, 0, len(then) // 8) + then


def _end(action: int) -> bytes:
    return _op(_RETURN, action)


def _op(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
