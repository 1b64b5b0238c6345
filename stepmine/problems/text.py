"""From a file's bytes to its text: compression, encoding and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from stepmine.problems.rows import MAX_SCAN_CHARS, UnreadableFile

_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: io.BufferedReader(pa.input_stream(path, "zstd")),
}
_BOMS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}
_CHUNK = 1 << 20
_MAX_CHUNKS = 512
_ENOUGH_EVIDENCE = 1000
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")
_FOREIGN_WORD = re.compile("[\udc80-\udcff]{4,}")


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file, decompressed if its first bytes say that it is compressed."""
    with path.open("rb") as file:
        head = file.read(8)
    opener = next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)
    return opener(path) if opener else path.open("rb")


def detect_encoding(path: Path) -> str:
    """Tell UTF-8, UTF-16, UTF-32 and Windows-1252 apart, and refuse any other encoding."""
    with open_bytes(path) as file:
        head = file.read(1024)
    for mark, encoding in _BOMS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < len(head) / 64:
        return "UTF-16LE" if odd > even else "UTF-16BE"
    if even + odd > 2:
        raise UnreadableFile("it is not text. Save it as JSON Lines, JSON, CSV, TSV or Parquet.")
    return _utf8_or_western(path)


def open_text(path: Path, encoding: str) -> IO[str]:
    """Open as text with `\\n` line ends. Bytes that do not decode become lone surrogates."""
    codec = "utf-8-sig" if encoding == "UTF-8" else encoding
    return io.TextIOWrapper(open_bytes(path), codec, errors="surrogateescape")


def lines(file: IO[str]) -> Iterator[str]:
    """A file's lines. One that never ends is refused before it fills memory."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_SCAN_CHARS), ""), 1):
        if len(line) == MAX_SCAN_CHARS:
            raise UnreadableFile(
                f"line {number} is longer than the limit of {MAX_SCAN_CHARS:,} characters. "
                "Put one problem on each line."
            )
        yield line


def _utf8_or_western(path: Path) -> str:
    """Go by the majority, so that one damaged byte does not garble a whole UTF-8 file."""
    decoded = undecoded = in_words = 0
    with open_text(path, "UTF-8") as file:
        for _ in range(_MAX_CHUNKS):
            if decoded + undecoded >= _ENOUGH_EVIDENCE or not (chunk := file.read(_CHUNK)):
                break
            if not chunk.isascii():
                decoded += len(_DECODED.findall(chunk))
                undecoded += len(_UNDECODED.findall(chunk))
                runs = _FOREIGN_WORD.findall(chunk)  # A line of dashes or dots is no word.
                in_words += sum(len(run) for run in runs if len(set(run)) > 2)
    if decoded >= undecoded:
        return "UTF-8"
    # Western text has accents here and there; Cyrillic or Chinese has whole words of such bytes.
    if in_words > undecoded / 3:
        raise UnreadableFile("its encoding is not UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return "Windows-1252"
