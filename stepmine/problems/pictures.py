"""Signs that a question needs a picture, which the model would never see."""

import re
from collections.abc import Sequence
from typing import Any

from stepmine.problems.columns import Cells, lookup
from stepmine.problems.rows import Reason, Rejection, is_null

PICTURE_COLUMN = re.compile(
    r"(decoded|question|problem|has)?(image|img|picture|pic|figure|diagram)s?"
    r"(\d\d?|(path|url|file|filename|name|id|list)s?|base64|bytes)?"
)
"""Matches a column's key."""

_FILE = r"\.(?:png|jpe?g|gif|svg|bmp|webp|tiff?|eps)\b"
_IS_FILE = re.compile(_FILE, re.IGNORECASE)
_EMBEDDED = re.compile(
    rf"!\[[^\]\n]{{0,300}}\]\((?:https?:|data:|[^)\n]{{0,500}}?{_FILE})|\\includegraphics"
    rf"|<img[\s_>]|<image(?:[ _]?\d+)?>|\[img[]=\s]|https?://\S{{1,500}}?{_FILE}",
    re.IGNORECASE,
)
_EMBEDDED_HINT = re.compile(r"!\[|<[iI]|\[img|\\inc|://")
_MENTION = re.compile(
    r"\b(?:(?:in|from|to) the (?:\w+ )?|in |see )(?:figure|fig\.|diagram)"
    r"|\b(?:figure|diagram|picture|graph) (?:above|below|shows)|shown in the picture"
    r"|如图|[下右左]图",
    re.IGNORECASE,
)
_DRAWN_IN_TEXT = ("[asy]", "\\begin{tikzpicture}", "\\begin{picture}")


def check_no_picture(question: str, cells: Cells, columns: Sequence[str]) -> None:
    """Raise `Rejection` if the question embeds a picture, or one of `columns` holds one."""
    for column in columns:
        if is_picture(lookup(cells, column)):
            detail = f"it needs the picture in `{column}`; if the text is enough, --ignore it"
            raise Rejection(Reason.PICTURE, detail)
    if _EMBEDDED_HINT.search(question) and (found := _EMBEDDED.search(question)):
        shown = question[found.start() : found.start() + 60]
        raise Rejection(Reason.PICTURE, f"its question needs the picture at {shown!r}")


def is_picture(cell: Any) -> bool:
    """Whether a cell of a column for pictures holds or names one. A description is none."""
    if isinstance(cell, list | dict):
        return any(map(is_picture, cell.values() if isinstance(cell, dict) else cell))
    if is_null(cell) or not cell:
        return False
    if not isinstance(cell, str):
        return True
    is_no = cell.strip().lower() in ("no", "false", "0", "0.0")
    return not is_no and (" " not in cell.strip() or bool(_IS_FILE.search(cell)))


def mentions_figure(question: str) -> bool:
    """Whether it speaks of a figure that it does not draw. Many such questions need none."""
    return bool(_MENTION.search(question)) and not any(code in question for code in _DRAWN_IN_TEXT)
