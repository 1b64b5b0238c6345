"""Answers in words."""

import re
from fractions import Fraction

from stepmine.schemas.records import Verdict
from stepmine.tasks.math import tree, units
from stepmine.tasks.math.tree import Number, Tree, Words
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}

_NO_SOLUTION = re.compile(
    r"(there (is|are) )?no (real )?(solution|root)s?( exists?)?|empty set|无解|无实数?[根解]"
)
_ALL_REALS = re.compile(r"(all |any )?real numbers?|all reals?")
_FILLERS = frozenset({"a", "an", "the"})
_SYNONYMS = {
    "true": "yes", "false": "no", "dne": "undefined", "does not exist": "undefined",
    "infinitely many": "infinite", "all integers": "integers",
}  # fmt: skip
TRUTH_VALUES = ("yes", "no")
# Two words of one family are certainly different answers.
_FAMILIES = [
    set(family.split())
    for family in (
        "yes no", "odd even neither both", "positive negative zero", "prime composite neither",
        "north south east west northeast northwest southeast southwest", "left right up down",
        "circle ellipse parabola hyperbola line point plane sphere cylinder cone empty",
        "triangle square rectangle rhombus trapezoid parallelogram pentagon hexagon octagon",
        "acute right obtuse", "equilateral isosceles scalene",
        "parallel perpendicular skew neither",
        "increasing decreasing constant neither", "rational irrational", "finite infinite",
        "converges diverges", "convergent divergent", "maximum minimum", "possible impossible",
    )
]  # fmt: skip
_SAME_STEM = 4


def read_phrase(text: str) -> Tree:
    """Words that name a number or a set become that number or set."""
    lower = text.lower()
    if _NO_SOLUTION.fullmatch(lower):
        return tree.EMPTY_SET
    if _ALL_REALS.fullmatch(lower):
        return tree.REALS
    if lower in ("half", "one half", "a half"):
        return Number(Fraction(1, 2))
    value = _spelled_number(lower.split())
    return Words(text) if value is None else tree.integer(value)


def normalized_words(text: str) -> list[str]:
    """The words that matter, in lower case and in one spelling."""
    found = re.findall(r"[^\W_]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.casefold()))
    phrase = " ".join(word for word in found if word not in _FILLERS) or " ".join(found)
    return _SYNONYMS.get(phrase, phrase).split()


def compare_words(gold: str, predicted: str) -> Verdict:
    """WRONG only if exactly one word differs, and it is not another form of the gold's word."""
    first, second = normalized_words(gold), normalized_words(predicted)
    if "".join(first) == "".join(second):
        return CORRECT
    if len(first) != len(second) or sorted(first) == sorted(second):
        return UNDECIDED
    differing = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
    if len(differing) > 1:
        return UNDECIDED
    a, b = differing[0]
    if any({a, b} <= family for family in _FAMILIES) or (a.isdigit() and b.isdigit()):
        return WRONG
    # `AB` and `BA` may be one segment, and `Mon` is `Monday`.
    same_points = gold.isupper() and (len(a) <= 3 or max(a) <= "h") and sorted(a) == sorted(b)
    shorter = min(len(a), len(b), _SAME_STEM)
    same_stem = a[:shorter] == b[:shorter] and not gold.isupper()
    if same_points or same_stem or {a, b} & set(TRUTH_VALUES):
        return UNDECIDED
    return WRONG


def _spelled_number(words: list[str]) -> int | None:
    if not words or words[0] not in NUMBER_WORDS:
        return None
    total = group = 0
    room = 100  # The next word must be smaller than this: `twenty one`, but not `one two`.
    for word in words:
        if (value := NUMBER_WORDS.get(word, room)) < room:
            group, room = group + value, 10 if value >= 20 else 0
        elif word in ("hundred", "dozen") and 0 < group < 100:
            group, room = group * units.MULTIPLIERS[word], 100
        elif word in units.MULTIPLIERS and group:
            total, group, room = total + group * units.MULTIPLIERS[word], 0, 100
        else:
            return None
    return total + group
