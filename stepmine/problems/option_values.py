"""Whether a gold and an option, or two options, say the same. It is too frequent for the grader."""

import re
from fractions import Fraction

from stepmine.problems.identity import as_typed

_FONT = re.compile(r"\\(?:text|math|mbox)[a-z]{0,4} ?\{([^{}]*)\}")
_TYPESETTING = re.compile(r"\\q?quad|\\left|\\right|\\[ ,;:!()]|\\?\$|(?<=\\)[dt](?=frac)|[\s~]")
_DECIMAL = r"(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:\\frac\{{(?P<top>{_DECIMAL})\}}\{{(?P<bottom>{_DECIMAL})\}}"
    rf"|(?P<first>{_DECIMAL})(?:[/:](?P<second>{_DECIMAL}))?)"
    r"(?:(?:\\times|\\cdot|[×x*])10\^\{?(?P<power>-?\d\d?)\}?)?(?P<percent>\\?%)?"
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_UNIT = re.compile(r"(?<=\d)\$?(?: [^\W\d][^\d]{0,30}|\\?%|°)$")
_ABOUT_OTHERS = re.compile(
    r"\b(?:all|none|any|both|neither|either) (?:of )?(?:the )?"
    r"(?:above|these|those|them|foregoing|preceding|previous|other|options|choices|answers)"
    r"|^(?:none|both|neither|all)\W*$|\b(?:can ?not|can't) be determined|not enough info"
    r"|insufficient|inadequate|(?:an)?other (?:answer|value|number)|以上|不能确定|无法确定"
    r"|(?-i:^(?:[Bb]oth |[Nn]either |[Ee]ither )?\(?[A-Ea-e]\)?,? (?:and|or|nor|&) \(?[A-Ea-e]\b)",
    re.IGNORECASE,
)


def plain_value(text: str) -> str:
    """The text less its spaces, fonts and last full stop."""
    return _TYPESETTING.sub("", _FONT.sub(r"\1", as_typed(text))).removesuffix(".")


def number_in(plain: str) -> Fraction | None:
    """The value of a `plain_value` that is a decimal, fraction, ratio, percentage or power form."""
    if not (match := _NUMBER.fullmatch(_THOUSANDS.sub("", plain))):
        return None
    if not (bottom := Fraction(match["bottom"] or match["second"] or 1)):
        return None
    power = int(match["power"] or 0) - 2 * bool(match["percent"])
    top = Fraction(match["sign"] + (match["top"] or match["first"]))
    return top / bottom * Fraction(10) ** power


def amount_in(text: str) -> Fraction | None:
    """The number in a value such as `12 cm`."""
    return number_in(plain_value(_UNIT.sub("", _FONT.sub(r" \1", text))))


def is_about_others(text: str) -> bool:
    """Whether it is an option such as "none of these", which names no value."""
    return bool(_ABOUT_OTHERS.search(_FONT.sub(r"\1", text)))
