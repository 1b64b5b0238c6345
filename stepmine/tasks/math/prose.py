"""Find the value in a labelled print: `Total cost: 22`, or `She has 22 apples left`."""

import re
from collections.abc import Iterator

from stepmine.tasks.math import units
from stepmine.tasks.math.notation import PROSE
from stepmine.tasks.math.words import NUMBER_WORDS

_ANSWER_LABEL = re.compile(
    r"(?:(?:`?(?:the|final|correct) )*`?(?:answer|option|choice|result)\b ?(?:`?is\b)? ?[:=]?"
    r"|####|=(?!=)|\\approx)\s*(?=\S)",
    re.IGNORECASE,
)
_LABEL = re.compile(r"([^:=\n]*)(?::(?!\d\d\b(?<=\d:\d\d))|=|->)\s*(.+)", re.DOTALL)
_PRINTED_PAIR = re.compile(r"^\(([A-Za-z ]+:) ?, (.+)\)$")
_SENTENCE = re.compile(r"(.*)\b(?:is|are|was|were|equals|be)\s+(.+)")
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{2,}")
_AMOUNT = re.compile(
    r"(?<![\w.-])-?(?:\\\$|[€£])?-?(?:\d[\d,]*(?:\.\d+)?|\.\d+)(?:/\d+)?[%°]?(?!\w)"
)
_ONLY_PROSE = re.compile(r"[A-Za-z\s,.':!]*")
_OPERAND = re.compile(r"(?<!total )\b(?:of|by|times) $")  # As in `all multiples of 5`.
_FAILURE = re.compile(r"\b(?:not|cannot|never|wrong|incorrect|invalid|failed)\b|error|n't", re.I)


def without_answer_label(text: str) -> str:
    match = _ANSWER_LABEL.match(text)
    return text[match.end() :] if match else text


def reports_failure(label: str) -> bool:
    """True for `Error` and `The answer is not`; false for a plain label like `Tickets not sold`."""
    words = label.split()
    return bool(_FAILURE.search(" ".join(words[:1] + words[-1:])))


def values_in(marked: str) -> Iterator[str]:
    """The parts of a cleaned text that may be its one value, the most trustworthy first."""
    if (rest := without_answer_label(marked)) != marked:
        yield rest
    text = _PRINTED_PAIR.sub(r"\1 \2", marked.replace(PROSE, ""))
    # A label may hold numbers of its own; the colon says where the value is.
    if (match := _LABEL.fullmatch(text)) and _WORD.search(match[1]):
        if not reports_failure(match[1]):
            yield match[2]
        return
    if (match := _SENTENCE.fullmatch(text)) and _is_one_claim(match[1]):
        yield match[2]
    if len(amounts := list(_AMOUNT.finditer(text))) == 1:
        before, after = text[: amounts[0].start()], text[amounts[0].end() :]
        is_sentence = len(_WORD.findall(before + after)) > 1 and not _OPERAND.search(before)
        if is_sentence and _is_plain_prose(before + " " + after):
            yield amounts[0][0].rstrip(",") + _leading_unit(after)


def _is_one_claim(subject: str) -> bool:
    if re.search(r"\b(?:is|are|and|or|if)\b|[,;]|\. ", subject) or _FAILURE.search(subject):
        return False
    return bool(_WORD.search(subject)) or subject.strip().isalpha()


def _is_plain_prose(text: str) -> bool:
    if not _ONLY_PROSE.fullmatch(text) or units.HEDGES.search(text):
        return False
    return not any(word in NUMBER_WORDS for word in text.lower().split())


def _leading_unit(text: str) -> str:
    words = _WORD.findall(text)[:6]
    measured = words and (units.measure(" ".join(words).lower()) or words[0] in units.MULTIPLIERS)
    return "".join(f" {PROSE}{word}" for word in words) if measured else ""
