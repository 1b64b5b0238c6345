"""Which encoding a file is in. chardet guesses, and a doubtful guess stops the import."""

import logging
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE
from itertools import islice
from pathlib import Path

import chardet

from stepmine.problems.rows import UnreadableFile
from stepmine.problems.text import open_bytes

_log = logging.getLogger(__name__)
_SAMPLE_LINES = 1000
# chardet scores languages. It cannot tell `x ≤ 5` from `x ² 5`, and overlooks a Chinese word in an
# English line, so these patterns check its guess.
_FOREIGN_WORD = re.compile(rb"(?!(.)\1\1)[\x80-\xff]{4,}")  # A line of dashes or dots is no word.
_GARBLED = re.compile(
    r"""[²³]\d | \s[¹²³\xadÅÖ]\s[\d$(a-z-](?![a-z])  # Mac Roman's ≤ ≥ ≠ ≈ ÷, read as Windows-1252
    | Ã[\d(] | \d¡ | [\d\s]¹[.,?]  # Its √ ° π
    | [a-z][À-ÖŽ] | [\d.,]Ê  # Its quotes, accents and hard spaces, as in `AnnÕs`
    | [a-z]{3}ís\b | [a-z]{2}sí\s  # The apostrophe of Windows-1252, read as Mac Roman""",
    re.VERBOSE,
)


def detect_encoding(path: Path) -> str:
    """UTF-8, UTF-16, UTF-32, Windows-1252 or Mac Roman. Raises `UnreadableFile` if in doubt."""
    with open_bytes(path) as file:
        head = file.read(1024)
    if head.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE, BOM_UTF32_BE)):
        return _guess(head)[0].upper().removesuffix("-SIG")
    # Without a mark, chardet may take UTF-16 that is rich in signs for Chinese, its bytes swapped.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < len(head) / 64:
        return "UTF-16LE" if odd > even else "UTF-16BE"
    if even + odd > 2:
        raise UnreadableFile("it is not text. Save it as JSON Lines, JSON, CSV, TSV or Parquet.")
    with open_bytes(path) as file:
        pieces = iter(lambda: file.readline(1024), b"")
        lines = list(islice((line for line in pieces if not line.isascii()), _SAMPLE_LINES))
    # Go by the majority, so that one damaged byte does not garble a whole UTF-8 file.
    signs = re.sub("[\x00-\x7f]+", "", b"".join(lines).decode(errors="surrogateescape"))
    is_utf8 = 2 * len(re.findall("[\udc80-\udcff]", signs)) <= len(signs)
    return "UTF-8" if is_utf8 else _western_encoding(lines)


def _western_encoding(lines: list[bytes]) -> str:
    sample = b"".join(lines)
    high_bytes = re.sub(rb"[\x00-\x7f]+", b"", sample)
    words = b" ".join(word[0] for word in _FOREIGN_WORD.finditer(sample))
    if len(words) > len(high_bytes) / 3:
        raise _doubt(lines[0], _guess(words)[0])
    western, confidence = _guess(sample, "cp1252", "mac-roman")
    other, other_confidence = _guess(sample, "cp1252", "cp1250", "cp1254", "cp1257")
    letters = set(high_bytes) - set("¹²³".encode("cp1252"))  # One or two tell no language.
    if other_confidence > 2 * confidence and len(letters) > 2:
        raise _doubt(lines[0], other)
    for encoding in (western, "Windows-1252"):
        if len(_GARBLED.findall(sample.decode(encoding, "replace"))) < len(lines) / 10:
            shown = _excerpt(lines[0], encoding)
            _log.warning("Guessed %s, which gives %r. If wrong, use --encoding.", encoding, shown)
            return encoding
    raise _doubt(lines[0], "MacRoman")


def _guess(sample: bytes, *among: str) -> tuple[str, float]:
    """The likeliest encoding, and chardet's confidence in it."""
    guess = chardet.detect(sample, include_encodings=among or None)
    return guess["encoding"] or "Windows-1252", guess["confidence"]


def _doubt(line: bytes, encoding: str) -> UnreadableFile:
    return UnreadableFile(
        f"its encoding is in doubt. As {encoding}, it reads {_excerpt(line, encoding)!r}. Save it "
        f"as UTF-8, or name the right one, as in `stepmine import --encoding {encoding}`."
    )


def _excerpt(line: bytes, encoding: str) -> str:
    """The text around a line's first character that is not ASCII."""
    start = max(0, next(at for at, byte in enumerate(line) if byte > 127) - 20)
    return line[start : start + 60].decode(encoding, "replace").strip()
