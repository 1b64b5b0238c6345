"""From a file's bytes to its text: compression, encoding and line ends."""

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any

from isal.igzip_lib import IsalError
from xopen import xopen

from stepmine.problems.rows import MAX_SCAN_CHARS, UnreadableFile

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

READ_ERRORS: tuple[Any, ...] = (OSError, EOFError, UnicodeError, IsalError, LZMAError, ZstdError)
"""What reading a damaged file raises, whatever its compression."""


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, decompressed if its first bytes say that it is compressed."""
    # A descriptor hides the name, which xopen would trust. Browsers unpack `.gz` and keep the name.
    with open(os.open(path, os.O_RDONLY), "rb") as raw, xopen(raw, "rb", threads=0) as file:
        yield file


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open as text with `\\n` line ends. Bytes that do not decode become lone surrogates."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    with open_bytes(path) as file, io.TextIOWrapper(file, codec, errors="surrogateescape") as text:
        yield text


def lines(file: IO[str]) -> Iterator[str]:
    """A file's lines. One that never ends is refused before it fills memory."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_SCAN_CHARS), ""), 1):
        if len(line) == MAX_SCAN_CHARS:
            raise UnreadableFile(
                f"line {number} is longer than the limit of {MAX_SCAN_CHARS:,} characters. "
                "Put one problem on each line."
            )
        yield line
