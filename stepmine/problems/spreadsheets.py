"""Golds that a spreadsheet or a locale has changed, so that their text would be a wrong label."""

import re
from collections.abc import Sequence

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE_OR_ERROR = re.compile(
    r"#(NAME\?|VALUE!|REF!|DIV/0!|NUM!|ERROR!)"
    r"|((19|20)\d\d([-/])\d\d?\4\d\d?|\d\d?([-/.])\d\d?\5(19|20)\d\d)([ T]0?0:00(:00)?)?"
    r"|(\d{4}-\d\d-\d\d)?T\d+:\d\d:\d\d"
    rf"|\d\d?[-.] ?{_MONTH}(-\d+)?|{_MONTH}-\d\d"
)
# Excel saves a number of twelve digits or more as it shows it: cut to six.
_SHORTENED = re.compile(r"-?\d[.,]\d{4,5}E\+(1[1-9]|[2-9]\d)")
_ACCOUNTANTS_NEGATIVE = re.compile(r"\(\d+(\.\d+)?\)|\d[\d,.]*-")
_THOUSANDS_POINTS = re.compile(r"-?\d{1,3}(\.\d{3}){2,}(,\d+)?")
_CLEAR_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d[\d.\s]*,(\d\d?|\d{4,}))\s*[%€]?")
_CLEAR_DECIMAL_POINT = re.compile(r"-?(0\.\d+|\d[\d,]*\.(\d\d?|\d{4,}))")
_DEPENDS_ON_LOCALE = re.compile(r"-?(\d[\d.\s]*,\d+|\d{1,3}\.\d{3})\s*[%€]?")


def has_decimal_commas(golds: Sequence[str], delimiter: str) -> bool:
    """Whether golds look like `2,5` or `1.200.000`, and none like `2.5`.

    Semicolons point to such a locale, so there one gold is enough. Elsewhere a few are lists.
    """
    if any(map(_CLEAR_DECIMAL_POINT.fullmatch, golds)):
        return False
    signs = sum(
        bool(_CLEAR_DECIMAL_COMMA.fullmatch(gold) or _THOUSANDS_POINTS.fullmatch(gold))
        for gold in golds
    )
    return signs >= (1 if delimiter == ";" else max(3, len(golds) / 10))


def is_date_or_error(text: str) -> bool:
    return bool(_DATE_OR_ERROR.fullmatch(text))


def spreadsheet_fault(gold: str, *, decimal_commas: bool) -> str | None:
    """Say why a gold cannot be trusted as it is written, and how to write it; or return None."""
    if is_date_or_error(gold):
        return "a spreadsheet turned it into a date or an error; format the column as text"
    if _SHORTENED.fullmatch(gold):
        return "a spreadsheet seems to have cut its digits; format the column as text"
    if _ACCOUNTANTS_NEGATIVE.fullmatch(gold):
        return "it may be a negative number as accountants write it; write -3 or 3"
    if _THOUSANDS_POINTS.fullmatch(gold) or (decimal_commas and _DEPENDS_ON_LOCALE.fullmatch(gold)):
        return "the file seems to use decimal commas; write numbers as 1234.5 and lists as 2, 5"
    return None
