"""Mark the units that would otherwise be read as variables: `14 (cm)`, `9{cm}`, `4.6 N`."""

import re
from collections.abc import Iterator

from stepmine.tasks.math import units
from stepmine.tasks.math.notation import PROSE

_END = r"(?=\s*(?:[,;]|$|`?(?:and|or)\b))"
_BRACKETED = re.compile(
    r"(?:(?<=[\d}%°])|(?<=\\pi))(?<!frac\d)( ?)"
    rf"[(\[] ?((?:[^\W\d_]|[{PROSE}%°/ '.*-]|\^\{{?-?\d\}}?|(?<=m)[23])+)[)\]]{_END}"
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
_POWER = r"(?:\^\{?-?\d\}?)?"
_TRAILING = re.compile(
    r"(?:(?<=[\d})])|(?<=\\pi))( ?)((?:\\mu ?)?[A-Za-z]{1,3}"
    rf"{_POWER}(?:(?:[/*]| (?![a-z]\b ?[A-Za-z]))[A-Za-z]{{1,3}}{_POWER}){{0,3}})(?=\s*(?:[,;]|$))"
)
_ONE_LETTER = re.compile(r"(-?[\d./]+) ?[({]([A-Za-z])[)}]")
_LETTER = re.compile(r"(?<![\\A-Za-z])(?!sqrt|pi\b)[A-Za-z]+(?![A-Za-z]*\w* ?=)")
_DIVISOR = re.compile(rf"(?<=[\w}}]) */ *\( *((?:{PROSE}\w+{_POWER} *)+)\)")


def mark_units(text: str) -> str:
    """Rewrite a cleaned text where what follows a number can only be a unit or a noun."""
    if ")" in text or "]" in text:
        text = _BRACKETED.sub(_unbracketed, text)
    if "{" in text:
        text = _BRACED.sub(lambda m: _marked(m[1]) if units.is_spelt(m[1]) else m[0], text)
    if "\\" in text or "Ω" in text:
        text = _OHM.sub(rf" {PROSE}\1ohm", _MICRO.sub(f" {PROSE}u", text))
    if PROSE in text:
        text = _DIVISOR.sub(r"/\1", _TIMES.sub(r"\1 ", text))
    return text if text.isascii() else _CHINESE_SCALE.sub(r" \1 ", text)


def as_units(text: str, is_gold: bool) -> Iterator[tuple[str, bool]]:
    """Numbers and a few letters, with the letters as their units, and whether that is likely."""
    if (letter := _ONE_LETTER.fullmatch(text)) and units.is_spelt(letter[2]):
        yield letter[1] + _marked(letter[2]), False
    found = list(_TRAILING.finditer(text))
    if not found or _LETTER.search(_TRAILING.sub("", text)):
        return
    units_of = {match[2]: re.sub(r"\\mu ?", "u", match[2]) for match in found}
    if not all(unit == "M" or units.is_spelt(unit) for unit in units_of.values()):
        return
    space, unit = found[0][1], units_of[found[0][2]]
    # `2 m` may well be metres. But `2m`, `2 m g` and a gold's `2 N` are as often algebra.
    is_usual = unit[0] in "mgshlLu" or "." in text or (not is_gold and unit in tuple("NJWV"))
    is_plain = (
        "\\frac" not in text and "sqrt" not in text and not re.match(r"[a-z] [A-Za-z]\b", unit)
    )
    is_likely = unit.startswith(("m/s", "N/")) or (bool(space) and is_usual and is_plain)
    yield _TRAILING.sub(lambda match: _marked(units_of[match[2]]), text), is_likely and unit != "M"


def _unbracketed(match: re.Match[str]) -> str:
    content = match[2].replace(PROSE, "").strip()
    is_apart = bool(match[1]) or PROSE in match[2] or not content.isascii()
    content = re.sub(r"(?<=m)(?=[23]$)", "^", content).replace(" and ", " ")
    if units.is_spelt(content) and (is_apart or (len(content) > 1 and content != "mg")):
        return match[0] if content in tuple("ACFH") else _marked(content)  # An option's letter.
    if is_apart and _NOUN.search(content):
        # `fifth` changes a number that it follows, but not in `40 (fifth graders)`.
        content = re.sub(
            rf"\b(?:{units.PARTS}|root|power|base|double)[ -](?=[a-z]{{3}})", "", content
        )
        return _marked(re.sub(r"\b([A-Za-z])-(?=[a-z]{3})", r"\1", content))
    return match[0]


def _marked(words: str) -> str:
    return " " + _WORD_START.sub(PROSE, words.replace("*", " "))
