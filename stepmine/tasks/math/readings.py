"""Everything that a gold or a prediction may mean. Most texts have exactly one reading."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypeGuard

from stepmine.tasks.math import loose, prose
from stepmine.tasks.math.decimals import is_plain
from stepmine.tasks.math.notation import PROSE, clean, mend_braces
from stepmine.tasks.math.parser import parse
from stepmine.tasks.math.phrases import MAX_GOLD_WORDS, is_phrase
from stepmine.tasks.math.selections import read_selection
from stepmine.tasks.math.tree import Choice, Clock, Group, Numeral, Tree, UnreadableAnswer, Words
from stepmine.tasks.math.unit_marks import as_units, mark_units

MAX_CHARACTERS = 4000

PLAIN, POSSIBLE, UNLIKELY = 0, 1, 2


class Reading(NamedTuple):
    """One way to parse a text. Its `stretch` is PLAIN, POSSIBLE or UNLIKELY.

    A match is correct only if the two sides' `stretch` adds up to less than UNLIKELY.
    """

    tree: Tree
    stretch: int = PLAIN


NOTHING = frozenset({"", "nan", "zoo", "null", "n/a", "?", "...", "-"})
_PLACEHOLDERS = NOTHING | {"proof", "notfound", "not found", "unknown", "todo", "tbd"}

_NUMERAL = re.compile(
    r"\(?(-?[0-9][0-9A-Za-z]*(?:\.[0-9A-Z]+)?|[0-9A-F]{2,})\)?_ ?\{?\(?(\d\d?)\)?\}?"
)
_BASE_IN_WORDS = re.compile(r"(-?[0-9][0-9A-F.]*) ?\(?(?:in )?base[ -](\d\d?)\)?")
_PYTHON_NUMERAL = re.compile(r"(-?)0([box])([0-9a-fA-F]+)")
_CLOCK = re.compile(r"([012]?\d)(?: ?: ?([0-5]\d)(?::00)?)? ?(?:([ap])\.? ?m)?", re.IGNORECASE)
_CHOICE = re.compile(r"(?:\(([A-H])\)(?![-+*/^(])|([A-H])[).:](?!\w))[ :.]*(.*)", re.DOTALL)
_DATE = re.compile(r"[A-Z][a-z]{2,} \d{1,4}(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th)? [A-Z][a-z]{2,}")
_MONTH = re.compile(
    r"\b(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?)\b"
)

_FLOAT = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]\d+)?"
_SPACED_NUMBERS = re.compile(rf"{_FLOAT}(?:/\d+)?(?:\s+{_FLOAT}(?:/\d+)?)+")
_ARRAY = re.compile(r"\[[\d\s.ej+\[\]-]+\]")
_ARRAY_GAP = re.compile(r"(?<=[\d.\]])\s+(?=-?[\d.\[])")
_COMPLEX_ARRAY_GAP = re.compile(r"(?<=[j\]])\s+(?=-?[\d.\[])")
_UNFINISHED_LINE = re.compile(r"[-+*/=:,&|]\s*\n|\n\s*[*/=&|]|\n\s*[-+] |^[A-Za-z` ]{3,}$", re.M)
_IMAGINARY = re.compile(r"(?<=[\d.])j\b")
_THOUSANDS = re.compile(r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_SPACED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d\d?")
_BRACKETED_PART = re.compile(r"(-?)(\d+)\((\d+/\d+)\)")
_EULER = re.compile(r"(?<![\d.])(\d+)e(?=[-+][1-9])")
_SPACED_VARIABLE = re.compile(r"(?<=\d) (?=[A-Za-z]\$)")
_ORDINAL = re.compile(rf"(\d+) ?\^?\{{?{PROSE}?(?:st|nd|rd|th)\}}?((?: +{PROSE}?[a-z]{{3,}})*)")
_FOR_ALL = re.compile(
    r"^(\w\((\w)\) ?=[^,=]+?),? +(?:`?for `?(?:all|every)|\\forall) +(?:`?real +)?`?\2"
    r"(?: ?\\in ?\\mathbb\{R\})?$"
)
_GRAVITY = re.compile(r"(?<=[\d ])(m)g\b")  # `2mg` may be a weight, and no milligrams.
_PART_LABEL = re.compile(
    rf"(?:^|[,;.\n] *(?:{PROSE}?and )?|(?<=[\w}}]) *(?=\())"
    rf"\(?{PROSE}?([1-9a-h])\)(?![+*/^]|-? ?$) *"
)
BARE_LOG = re.compile(r"\\log(?![a-z]|\s*_)")


def gold_fault(gold: str) -> str | None:
    """Say why a gold cannot be graded, or return None.

    It only parses, in time bounded by MAX_CHARACTERS. A gold that passes is correct against itself.
    """
    if is_plain(gold):
        return None
    try:
        read_gold(gold)
    except UnreadableAnswer as error:
        return None if is_gold_phrase(gold) else str(error)
    return None


def is_gold_phrase(gold: str) -> bool:
    return is_phrase(gold) and not is_placeholder(clean(gold))


def read_gold(gold: str) -> list[Reading]:
    """Return at least one reading, or raise UnreadableAnswer."""
    _check_length(gold)
    # TeX ignores the space in `$6 m$`, so that m is a variable and no unit.
    text = clean(mend_braces(_SPACED_VARIABLE.sub("", gold.strip())))
    if is_placeholder(text):
        raise UnreadableAnswer("it is a placeholder, not an answer" if text else "it is empty")
    readings = _read(prose.without_answer_label(text), is_gold=True)
    match readings[0].tree:
        case Words(words) if len(words.split()) > MAX_GOLD_WORDS:
            raise UnreadableAnswer("it is a sentence, not an answer")
    return readings


def read_prediction(predicted: str) -> list[Reading]:
    """Like `read_gold`, but a label or a sentence around the value is dropped."""
    _check_length(predicted)
    text = _FOR_ALL.sub(r"\1", clean(predicted))
    readings: list[Reading] = []
    with suppress(UnreadableAnswer):
        readings = _read_printed(text)
    if readings and not isinstance(readings[0].tree, Words):
        return readings
    for value in prose.values_in(text):
        with suppress(UnreadableAnswer):
            # The answer in `Evelyn is fastest` may be the subject, so keep the whole phrase too.
            whole = [] if text.lstrip(PROSE).lower().startswith("the ") else readings
            return whole + _read_printed(value)
    if not readings:
        raise UnreadableAnswer("it holds no single answer")
    return readings


def is_placeholder(cleaned: str) -> bool:
    return cleaned.replace(PROSE, "").lower() in _PLACEHOLDERS


def _check_length(text: str) -> None:
    # Cleaning turns `⑳` into `20`, which must not lead past the 4,300 digits that `int` reads.
    if len(text) > MAX_CHARACTERS or len(unicodedata.normalize("NFKC", text)) > MAX_CHARACTERS:
        raise UnreadableAnswer(f"it is longer than {MAX_CHARACTERS:,} characters")


def _read_printed(text: str) -> list[Reading]:
    """The readings of a prediction, which unlike a gold may be loose or span several prints."""
    if lines := _separate_lines(text):
        each = [_read(line, is_gold=False)[0].tree for line in lines]
        rows = [Group("()", t.items) if _is_bare_list(t) else t for t in each]
        # One line may be the answer and the others its working, or a long line may have wrapped.
        readings = [
            Reading(Group("", tuple(rows)), POSSIBLE),
            *(Reading(t, UNLIKELY) for t in each),
        ]
        guesses = [" ".join(lines), ", ".join(lines)]
    else:
        readings, guesses = _read(text, is_gold=False), list(loose.guesses(text))
    for guess in guesses:
        with suppress(UnreadableAnswer):
            readings.append(Reading(_read(guess, is_gold=False)[0].tree, UNLIKELY))
    return readings


def _is_bare_list(item: Tree) -> TypeGuard[Group]:
    return isinstance(item, Group) and not item.brackets


def _separate_lines(text: str) -> list[str]:
    """The text's lines if each is a separate value, or else an empty list."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) < 2 or "begin" in text or _UNFINISHED_LINE.search(text):
        return []
    if all("=" in line for line in lines):
        return []  # These are the parts of one solution.
    closed = all(sum(map(line.count, "([{")) == sum(map(line.count, ")]}")) for line in lines)
    return lines if closed else []


def _read(text: str, *, is_gold: bool) -> list[Reading]:
    if special := _special_form(text, is_gold):
        return [Reading(special)]
    in_array = "array(" in text or bool(_ARRAY.fullmatch(text))
    readings: list[Reading] = []
    faults: list[UnreadableAnswer] = []
    for variant, stretch in _variants(_from_python(mark_units(_without_labels(text))), is_gold):
        try:
            likely, *others = parse(variant, in_array=in_array)
        except UnreadableAnswer as fault:
            faults.append(fault)
        else:
            readings += [Reading(likely, stretch), *(Reading(t, UNLIKELY) for t in others)]
    if any(reading.stretch < UNLIKELY for reading in readings):
        return readings
    # Nothing parsed, so read the comma in `2 * (1,250)` as a thousands separator.
    joined = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    if joined == text:
        raise faults[0]
    return _read(joined, is_gold=is_gold)


def _special_form(marked: str, is_gold: bool) -> Tree | None:
    """Whole answers that are not arithmetic."""
    text = " ".join(marked.replace(PROSE, "").split())
    if match := _NUMERAL.fullmatch(text) or _BASE_IN_WORDS.fullmatch(text):
        digits, base = match[1].upper(), int(match[2])
        if base > 1 and all(int(digit, 36) < base for digit in digits if digit.isalnum()):
            return Numeral(digits, base) if digits.isascii() else None
    if selection := read_selection(text):
        return selection
    if match := _PYTHON_NUMERAL.fullmatch(text):
        return Numeral(match[1] + match[3].upper(), {"b": 2, "o": 8, "x": 16}[match[2]])
    if (match := _CLOCK.fullmatch(text)) and (match[2] or match[3]) and int(match[1]) <= 24:
        return Clock(int(match[1]), int(match[2] or 0), match[3].lower() + "m" if match[3] else "")
    if _DATE.fullmatch(text) and _MONTH.search(text) and (is_gold or not text[0].isdigit()):
        return Words(text)
    if (match := _CHOICE.fullmatch(text)) and not re.search(r"\b[A-H]\b|^[-+*/^] ", match[3]):
        if not match[3]:
            return parse(match[1] or match[2])[0]
        rest = marked[marked.index(")") + 1 :].lstrip(" :.") if match[1] else match[3]
        return Choice(match[1] or match[2], _read(rest, is_gold=is_gold)[0].tree)
    return None


def _without_labels(text: str) -> str:
    """The answers to a question's parts: `(1) 4, (2) 9` is `4; 9`."""
    if ")" not in text[:4]:
        return text
    _, *pieces = _PART_LABEL.split(text)
    labels, parts = "".join(pieces[::2]), pieces[1::2]
    is_labelled = len(labels) > 1 and any(
        run.startswith(labels) for run in ("123456789", "abcdefgh")
    )
    return "; ".join(parts) if is_labelled and _PART_LABEL.match(text) else text


def _from_python(text: str) -> str:
    """Rewrite what Python prints where the same characters mean something else in LaTeX."""
    if _ARRAY.fullmatch(text):
        # NumPy pads inside a complex entry too, as in `[1. -2.j 0.5+1.j]`.
        text = (_COMPLEX_ARRAY_GAP if "j" in text else _ARRAY_GAP).sub(", ", text)
    if "j" in text and not re.search(r"\b[ik]\b|\d[ik]", text):
        text = _IMAGINARY.sub("*i", text)
    if "begin" not in text:
        text = text.replace("&", r" \land ")
    if "\n" in text and all("=" in line for line in text.splitlines()):
        text = ", ".join(text.splitlines())
    if "|" in text and re.search(r"[<>]|Eq\(", text):
        text = re.sub(r"(?<=\)) ?\| ?(?=\(|Eq|Ne)", r" \\lor ", text)
    return text


def _variants(text: str, is_gold: bool) -> Iterator[tuple[str, int]]:
    if _SPACED_THOUSANDS.fullmatch(text):
        yield text.replace(" ", ""), PLAIN
    if _SPACED_NUMBERS.fullmatch(text):
        yield ", ".join(text.split()), POSSIBLE  # From print(a, b).
        return
    if match := _ORDINAL.fullmatch(text):
        yield match[1] + match[2], POSSIBLE
    joined = _THOUSANDS.sub(_join_thousands, text) if "," in text else text
    if BARE_LOG.search(joined):
        yield BARE_LOG.sub(r"\\log_{10}", joined), PLAIN
        yield joined, UNLIKELY
        return
    yield joined, PLAIN
    if joined != text and not re.search(r",0\d|\$", text):
        yield text, POSSIBLE  # `70,110` may be two answers.
    if _EULER.search(text):
        yield _EULER.sub(r"\1 e", joined), POSSIBLE  # `2e-1` may be twice e, less one.
    if match := _BRACKETED_PART.fullmatch(text):
        yield f"{match[1]}({match[2]} + {match[3]})", UNLIKELY  # `23(1/3)` may be a mixed number.
    if _DECIMAL_COMMA.fullmatch(text):
        yield text.replace(",", "."), UNLIKELY
    if "g" in joined and (product := _GRAVITY.sub(r"\1 g", joined)) != joined:
        yield product, POSSIBLE
    for marked, is_likely in as_units(joined, is_gold):
        yield marked, POSSIBLE if is_likely else UNLIKELY


def _join_thousands(match: re.Match[str]) -> str:
    before = match.string[: match.start()]
    opened = sum(map(before.count, ("(", "[", r"\{"))) - sum(map(before.count, (")", "]", r"\}")))
    in_list = opened > 0 or before.strip() == "{"
    return match[0] if in_list and ",0" not in match[0] else match[0].replace(",", "")
