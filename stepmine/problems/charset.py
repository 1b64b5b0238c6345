"""Which encoding a file is in. A doubtful guess stops the import."""

import json
import logging
import re
from itertools import islice
from pathlib import Path

import chardet

from stepmine.problems.rows import UnreadableFile
from stepmine.problems.text import open_bytes

_log = logging.getLogger(__name__)
_SAMPLE_LINES = 1000
_FOREIGN_WORD = re.compile(rb"(?!(.)\1\1)[\x80-\xff]{4,}")  # A line of dashes or dots is no word.
# chardet scores languages. It cannot tell `x ≤ 5` from `x ² 5`, and takes `3 × 4` for Mac Roman,
# so it is asked only about text that has such signs out of place when read as Windows-1252.
_GARBLED = re.compile(
    r"""[²³]\d | \s[¹²³\xadÅÖ]\s[\d$(a-z-](?![a-z])  # Mac Roman's ≤ ≥ ≠ ≈ ÷
    | Ã[\d(] | \d¡ | [\d\s]¹[.,?]  # Its √ ° π
    | [a-z][À-ÖŽ] | [\d.,]Ê | \b[ÐÒ]  # Its quotes, dashes, accents and hard spaces, as in `AnnÕs`
    | [a-z][³¹º¿][a-z]  # Letters of Central Europe, as in `d³ugi`""",
    re.VERBOSE,
)
_LATIN = ("cp1252", "mac-roman", "cp1250", "cp1254", "cp1257")


def detect_encoding(path: Path) -> str:
    """UTF-8, UTF-16, UTF-32, Windows-1252 or Mac Roman. Raises `UnreadableFile` if in doubt."""
    with open_bytes(path) as file:
        head = file.read(1024)
    # This goes by a byte-order mark, or by the zero bytes of the first character.
    if (unicode := json.detect_encoding(head)) != "utf-8":
        return unicode.upper().removesuffix("-SIG")
    with open_bytes(path) as file:
        pieces = iter(lambda: file.readline(1024), b"")
        lines = list(islice((line for line in pieces if not line.isascii()), _SAMPLE_LINES))
    # Go by the majority, so that one damaged byte does not garble a whole UTF-8 file.
    signs = re.sub("[\x00-\x7f]+", "", b"".join(lines).decode(errors="surrogateescape"))
    is_utf8 = 2 * len(re.findall("[\udc80-\udcff]", signs)) <= len(signs)
    return "UTF-8" if is_utf8 else _western_encoding(lines)


def _western_encoding(lines: list[bytes]) -> str:
    sample = b"".join(lines)
    words = b" ".join(word[0] for word in _FOREIGN_WORD.finditer(sample))
    if len(words) > sum(byte > 127 for byte in sample) / 3:
        encoding, is_sure = chardet.detect(words)["encoding"] or "Windows-1252", False
    elif len(_GARBLED.findall(sample.decode("cp1252", "replace"))) >= len(lines) / 10:
        guess = chardet.detect(sample, include_encodings=_LATIN)["encoding"]
        encoding = guess if guess and guess != "Windows-1252" else "MacRoman"
        is_sure = guess == "MacRoman"
    else:
        encoding, is_sure = "Windows-1252", True
    start = max(0, next(at for at, byte in enumerate(lines[0]) if byte > 127) - 20)
    shown = lines[0][start : start + 60].decode(encoding, "replace").strip()
    if not is_sure:
        raise UnreadableFile(
            f"its encoding is in doubt. As {encoding}, it reads {shown!r}. Save it as UTF-8, or "
            f"name the right one, as in `stepmine import --encoding {encoding}`."
        )
    _log.warning("Guessed %s, which gives %r. If wrong, use --encoding.", encoding, shown)
    return encoding
