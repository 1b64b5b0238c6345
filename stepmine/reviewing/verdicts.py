"""Reading a critic's verdict, which counts in one place only: at the very end of its reply."""

import re
import unicodedata

from stepmine.formats.thinking import END_OF_THINK, THINK
from stepmine.reviewing.steps import NO_ERROR

LABEL = "First wrong part"

_STYLE = r"[\s*_$]*"
_EARLIER_SENTENCE = r"(?!\s*>)[^\"“`]*[.!]\s"
_VERDICT = re.compile(
    rf"(?:#+|{_EARLIER_SENTENCE})?{_STYLE}{LABEL}{_STYLE}:{_STYLE}(?:\\boxed\{{)?(?:\\text\{{)?"
    r"(?:none|\"none\"|(?:part\s+)?([0-9]{1,6}))\}*[\s*_$.]*",
    re.IGNORECASE,
)
_LONGEST_LINE = 2000


def reply_of(text: str) -> str:
    """What follows any thinking. Thinking that never ends leaves nothing."""
    reply = text.rpartition(END_OF_THINK)[2]
    return "" if THINK in reply else reply.strip()


def read_verdict(reply: str) -> int | None:
    """The number of the first wrong part, or NO_ERROR. None if the reply does not end in either.

    A line in a quotation or in a block of code is no verdict.
    """
    *earlier, last = reply.splitlines() or [""]
    is_in_code = sum(line.lstrip().startswith("```") for line in earlier) % 2
    if is_in_code or len(last) > _LONGEST_LINE or not (verdict := _VERDICT.fullmatch(last)):
        return None
    return int(verdict[1]) if verdict[1] else NO_ERROR


def holds_verdict(text: str) -> bool:
    """Whether a text spells a verdict's label, in any case, width, spacing or punctuation."""
    return _letters(LABEL) in _letters(text)


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", text).casefold()))
