"""Mark the units that would otherwise be read as variables: `14 (cm)`, `9{cm}`, `4.6 N`."""

import re
from collections.abc import Iterator

from stepmine.tasks.math import units
from stepmine.tasks.math.notation import PROSE

_END = r"(?=\s*(?:[,;]|$|`?(?:and|or)\b))"
_BRACKETED = re.compile(
    r"(?:(?<=[\d}%°])|(?<=\\pi))(?<!frac\d)( ?)"
    rf"[(\[] ?((?:[^\W\d_]|[{PROSE}%°/ '.*-]|\^\{{?-?\d\}}?)+)[)\]]{_END}"
)
_BRACED = re.compile(r"(?<=\d)(?<!frac\d)(?<!binom\d) ?\{ ?([A-Za-z/]{2,9}(?:\^\d)?) ?\}")
_MICRO = re.compile(rf"(?<=[\d}}]) *\\mu *{PROSE}(?=[A-Za-z])")
_OHM = re.compile(rf"(?<=[\d}}]) *{PROSE}?([kM]?) *(?:\\Omega|Ω){_END}")
_TIMES = re.compile(rf"({PROSE}\w+(?:\^\{{?-?\d\}}?)?) *(?:\*|\\cdot) *(?={PROSE})")
_WORD_START = re.compile(r"(?<![A-Za-z'])(?=[A-Za-z])")
_NOUN = re.compile(
    r"[A-Z]{2,}s|\b(?=[a-z]*[aeiouy])(?!abc|xyz)[a-z]{3,}|[A-Z][a-z]{2,}|[^\x00-\x7f]"
)
_CHINESE_SCALE = re.compile(r"(?<=[\d}]) ?(万亿|[十百千]?万|亿|千(?![米克瓦焦卡帕伏])|百(?!分))")
_TRAILING = re.compile(
    r"((?:\w+ ?= ?)?-?[\d./]+(?: ?(?:\*|\\times) ?10\^\{?-?\d+\}?)?)( ?)"
    r"((?:\\mu ?)?[A-Za-z]{1,3}(?:\^\{?-?\d\}?)?(?:[/ *][A-Za-z]{1,3}(?:\^\{?-?\d\}?)?){0,3})"
)


def mark_units(text: str) -> str:
    """Rewrite a cleaned text where what follows a number can only be a unit or a noun."""
    if ")" in text or "]" in text:
        text = _BRACKETED.sub(_unbracketed, text)
    if "{" in text:
        text = _BRACED.sub(lambda m: _marked(m[1]) if units.is_spelt(m[1]) else m[0], text)
    if "\\" in text or "Ω" in text:
        text = _OHM.sub(rf" {PROSE}\1ohm", _MICRO.sub(f" {PROSE}u", text))
    if PROSE in text:
        text = _TIMES.sub(r"\1 ", text)
    return text if text.isascii() else _CHINESE_SCALE.sub(r" \1 ", text)


def as_unit(text: str, is_gold: bool) -> Iterator[tuple[str, bool]]:
    """A number and a few letters, with the letters as its unit, and whether that is likely."""
    if not (match := _TRAILING.fullmatch(text)):
        return
    amount, space, letters = match[1], match[2], re.sub(r"\\mu ?", "u", match[3])
    if not units.is_spelt(letters):
        return
    # `2 m` may well be metres, but `2 N` and `2 V` are as often algebra.
    is_likely = bool(space) and (letters[0] in "mgshlLu" or "." in amount or "/" in letters)
    if space or not is_gold or "." in amount or not letters.islower():
        yield amount + _marked(letters), is_likely


def _unbracketed(match: re.Match[str]) -> str:
    content = match[2].replace(PROSE, "").strip()
    is_apart = bool(match[1]) or PROSE in match[2] or not content.isascii()
    if units.is_spelt(content) and (is_apart or len(content) > 1):
        return match[0] if content in tuple("ACFH") else _marked(content)  # An option's letter.
    if is_apart and _NOUN.search(content):
        # `fifth` changes a number that it follows, but not in `40 (fifth graders)`.
        content = re.sub(rf"\b(?:{units.PARTS})[ -](?=[a-z]{{3}})", "", content)
        return _marked(re.sub(r"\b([A-Za-z])-(?=[a-z]{3})", r"\1", content))
    return match[0]


def _marked(words: str) -> str:
    return " " + _WORD_START.sub(PROSE, words.replace("*", " "))
