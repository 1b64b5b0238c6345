"""Which option a gold points at, and the golds that follow: its letter and its value."""

import re
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import get_args

from stepmine.problems.option_values import amount_in, is_about_others, number_in, plain_value
from stepmine.problems.options import IF_NO_OPTIONS, Options
from stepmine.problems.read_options import GoldIs
from stepmine.problems.rows import Reason, Rejection, UnreadableFile
from stepmine.problems.solutions import is_prose

READINGS: dict[GoldIs, str] = {
    "letter": "an option's letter",
    "value": "an option's value",
    "index0": "an option's index from 0",
    "index1": "an option's index from 1",
}
_FIRST_INDEX: dict[GoldIs | None, int] = {"index0": 0, "index1": 1}
_NEARLY_ALL = 0.9
_INDEX = re.compile(r"(\d\d?)(?:\.0)?")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d\d?")
_LETTER = re.compile(r"(?i:option_?|choice_?)?[(\[]?([A-Za-z])[)\]]?")
_LETTERS = re.compile(r"\(?[A-J]\)?(?:(?:[,;&、]|,?and)?\(?[A-J]\)?)+")
_LETTER_AND_VALUE = re.compile(r"(?:\(([A-J])\)[.:]?|([A-J])[).:])(?!.*\([A-J]\))(.+)")


def letters_in(gold: str) -> str:
    """The letters of a gold that is nothing else, as `(C)` and `B, D` are. Else nothing."""
    plain = plain_value(gold).strip("*")
    if match := _LETTER.fullmatch(plain):
        return match[1]
    letters = re.findall("[A-J]", plain) if _LETTERS.fullmatch(plain) else []
    return "".join(letters) if letters == sorted(set(letters)) else ""


def detect_reading(sample: Sequence[tuple[Sequence[str], Options]]) -> GoldIs | None:
    """The reading that explains most golds. Raises `UnreadableFile` if another does as well."""
    sample = [row for row in sample if row[1].first_number is None or _picks(*row, "value")]
    found = {reading: [_picks(*row, reading) for row in sample] for reading in get_args(GoldIs)}
    fits = {reading: sum(map(bool, picks)) for reading, picks in found.items()}
    for reading in _FIRST_INDEX:  # Small numbers are often values that merely look like indexes.
        fits[reading] *= fits[reading] >= _NEARLY_ALL * len(sample)
    best: GoldIs = max(fits, key=fits.__getitem__)
    if not fits[best]:
        return None
    for other, count in fits.items():
        is_rival = other == "value" and best in _FIRST_INDEX and count >= _NEARLY_ALL * fits[best]
        if count == fits[best] or is_rival:
            for (golds, _), ours, theirs in zip(sample, found[best], found[other], strict=True):
                if ours and theirs and ours != theirs:
                    raise UnreadableFile(
                        f"the gold {golds[0][:40]!r} could be {READINGS[best]} "
                        f"({LETTERS[ours[0]]}) or {READINGS[other]} ({LETTERS[theirs[0]]}). "
                        f"Say which with --gold-is {best} or --gold-is {other}."
                    )
    return best


def right_options(golds: Sequence[str], options: Options, reading: GoldIs | None) -> list[int]:
    """The options that a row's golds point at. Raises `Rejection` if they point at none.

    A file may mix letters and values, but a number is an index only if the whole file's are.
    """
    tried: list[GoldIs] = [reading] if reading else []
    if options.first_number is not None and reading != "value":
        tried.insert(0, "index1" if options.first_number else "index0")
    tried.append("letter")
    is_small = _picks(golds, options, "index0") or _picks(golds, options, "index1")
    if reading not in _FIRST_INDEX and not is_small:
        tried.append("value")
    for each in tried:
        if picks := _picks(golds, options, each):
            return picks
    shown = repr(", ".join(golds)[:80])
    if is_small and reading in (None, "letter"):
        detail = f"the gold {shown} could be an index or a value; say which with --gold-is"
    else:
        detail = f"the gold {shown} is none of its {len(options.values)} options; {IF_NO_OPTIONS}"
    raise Rejection(Reason.BAD_GOLD, detail)


def option_named(gold: str, options: Options) -> int | None:
    """For options that a question lists: the one that the gold is the letter or the value of."""
    picks = _by_letter(gold, options) or _by_value(gold, options)
    return picks[0] if len(picks) == 1 else None


def letters_and_value(right: int, options: Options) -> tuple[list[str], str | None]:
    """An option's right letters, and its value unless that could pass a wrong answer or fail one.

    Raises `Rejection` if a boxed letter could mean either this option or another.
    """
    value, plain = options.values[right], options.plain[right]
    if not options.are_lettered:
        return [], value
    if right in options.confusable:
        detail = "an option's value is another's letter, so an answer could mean either"
        raise Rejection(Reason.BAD_GOLD, detail)
    twins = [at for at, text in enumerate(options.plain) if text == plain and text and at != right]
    letters = [LETTERS[at] for at in (right, *twins)]
    # With `1/2` right and `2/4` wrong, the form is the point, and the grader sees only the value.
    number = number_in(plain)
    items = sorted(plain.split(","))  # Nor does it see the order of a bare list.
    has_equal = any(
        sorted(text.split(",")) == items or (number is not None and number_in(text) == number)
        for text in options.plain
        if text != plain
    )
    runs_on = options.in_question and is_prose(value)
    is_unclear = not value or runs_on or _DECIMAL_COMMA.fullmatch(value)
    is_unsafe = is_unclear or has_equal or is_about_others(value)
    return letters, None if is_unsafe else value


def _picks(golds: Sequence[str], options: Options, reading: GoldIs) -> list[int]:
    """Empty unless each gold points at an option."""
    picks: list[list[int]] = []
    for gold in golds:
        if reading == "value":
            picks.append(_by_value(gold, options))
        elif reading == "letter":
            with suppress(_Mismatch):
                picks.append(_by_letter(gold, options))
        elif match := _INDEX.fullmatch(gold):
            index = int(match[1]) - _FIRST_INDEX[reading]
            picks.append([index] if 0 <= index < len(options.values) else [])
    is_whole = len(picks) == len(golds) and all(picks)
    return sorted({at for each in picks for at in each}) if is_whole else []


class _Mismatch(Rejection):
    """A gold gives one option's letter and another's value."""


def _by_letter(gold: str, options: Options) -> list[int]:
    letters, plain = letters_in(gold), plain_value(gold)
    if len(letters) != 1 and plain in options.plain:  # `BD` may be a segment.
        return []
    if not letters and (match := _LETTER_AND_VALUE.fullmatch(plain)):
        letters = match[1] or match[2]
        at, valued = LETTERS.index(letters), _by_value(match[3], options)
        if valued and options.plain[valued[0]] not in options.plain[at : at + 1]:
            detail = f"the gold {gold[:80]!r} has the value of option {LETTERS[valued[0]]}"
            raise _Mismatch(Reason.BAD_GOLD, detail)
    picks = [LETTERS.index(letter) for letter in letters.upper()]
    return picks if all(at < len(options.values) for at in picks) else []


def _by_value(gold: str, options: Options) -> list[int]:
    plain = plain_value(gold)
    if plain and plain in options.plain:
        return [options.plain.index(plain)]
    if (number := number_in(plain)) is None:
        same = [at for at, text in enumerate(options.plain) if text.lower() == plain.lower()]
        return same if len(same) == 1 and len(plain) > 1 else []
    same = [at for at, text in enumerate(options.plain) if number_in(text) == number]
    same = same or [at for at, text in enumerate(options.values) if amount_in(text) == number]
    return same if len(same) == 1 else []
