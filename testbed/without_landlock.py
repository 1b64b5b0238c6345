"""Run Python as on a kernel with no Landlock: python -m testbed.without_landlock ARGUMENTS.

A seccomp filter, which every descendant inherits, answers its system calls with ENOSYS.
"""

import ctypes
import errno
import os
import struct
import sys

_FIRST_CALL, _LAST_CALL = 444, 446


def main() -> None:
    program = [
        (0x20, 0, 0, 0),  # Load the call's number.
        (0x35, 0, 2, _FIRST_CALL),
        (0x25, 1, 0, _LAST_CALL),
        (0x06, 0, 0, 0x50000 | errno.ENOSYS),
        (0x06, 0, 0, 0x7FFF0000),  # Allow it.
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None, use_errno=True).prctl, ctypes.c_ulong
    if prctl(38, word(1), word(0), word(0), word(0)) or prctl(
        22, word(2), header, word(0), word(0)
    ):
        sys.exit(f"The filter was refused: {os.strerror(ctypes.get_errno())}")
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])


if __name__ == "__main__":
    main()
