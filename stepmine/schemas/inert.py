"""Text that stays text in a terminal and in a spreadsheet."""

import json
import re
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Spell out the control characters that a terminal would act on. Tabs and newlines stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def csv_cell(value: Any) -> str:
    """A cell that is safe to open: it is no formula, and holds no control character."""
    if not isinstance(value, str):
        return "" if value is None else plain(json.dumps(value, ensure_ascii=False))
    text = plain(value)
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
