"""The letters that label options in a text: `(A)`, `A.`, `a )`, `\\textbf{(A)}`."""

import re
from string import ascii_uppercase as LETTERS

_FONT = r"\\(?:text|math)[a-z]{0,4} ?\{"
_GAP = r"(?:\s|\\[ ,;:!]|~){0,4}"


def _label(letters: str, opening: str, closing: str) -> re.Pattern[str]:
    letter = rf"(?:{_FONT} ?)?\$?(?P<letter>[{letters}])\$?(?: ?\}})?"
    return re.compile(rf"(?:{_FONT} ?|(?<![A-Za-z\\_^])){opening}{letter}{closing}(?:{_GAP}\}})?")


_STYLES = (
    _label("A-J", r"[(（\[] ?", r" ?[)）\]][.:：]?"),
    _label("A-J", r"(?<![(（])", r" ?[.．、:：)）]"),
    _label("a-j", r"\( ?", r" ?\)"),
    _label("a-j", r"(?<![^\s,;])", r"(?: ?\)|\.(?=\s))"),
    _label("A-J", r"(?<![^\n])", r"[ \t]"),
)
_OWN_LABEL = re.compile(r"[(（\[] ?([A-Za-z]) ?[)）\]][.:]?|([A-Za-z]) ?[.．)）]|([A-Z])[:：、]")
_SPACE = r"\s|\\q?quad|\\[ ,;:!\\]|\\hfill|\\item|\\bullet|\\newline|~|[,;，；&]"
_LEADING = re.compile(rf"(?:{_SPACE})*")
_TRAILING = re.compile(rf"(?:{_SPACE}|[.。]|\\[][()]){{1,30}}$")
_MATH_MODE = re.compile(r"(?<!\\)\$|\\[()]")
_WORD_END = re.compile("[A-Za-z] ")
_MAX_LABELS = 100


def labelled_values(text: str, *, among_prose: bool) -> list[str]:
    """What follows each label of the longest run A, B, C in a text. Empty if there is no run.

    A text that is not `among_prose` begins with its first label, and its values stay as written.
    """
    runs = []
    for style in _STYLES:
        labels = list(style.finditer(text))[-_MAX_LABELS:]
        for at, label in enumerate(labels):
            if label["letter"] in "Aa" and (among_prose or not _trimmed(text[: label.start()])):
                runs.append((_run(labels[at:]), style))
    runs.sort(key=lambda each: (len(each[0]), each[0][0].start()), reverse=True)
    for run, style in runs:
        ends = [label.start() for label in run[1:]] + [len(text)]
        pieces = [text[label.end() : end] for label, end in zip(run, ends, strict=True)]
        if among_prose:
            pieces[-1] = pieces[-1].lstrip(" \n$").partition("\n")[0]
        values = [_trimmed(piece) if among_prose else piece.strip(" \n\t,;") for piece in pieces]
        if all(values) and len(run) >= (3 if among_prose and _may_be_prose(run, style) else 2):
            if among_prose and _names_things(run, pieces):
                return [""] * len(run)
            # A label inside a value shows that the options were set in another order.
            return ["" if among_prose and style.search(value) else value for value in values]
    return []


def without_labels(values: list[str]) -> list[str] | None:
    """Options that each begin with their own letter, less it. None if those are out of order."""
    for _ in range(2):  # AQuA has `A)A)40`.
        labels = [_OWN_LABEL.match(value) for value in values]
        found = [label and label[label.lastindex or 0].upper() for label in labels]
        is_own = [letter == LETTERS[at] for at, letter in enumerate(found)]
        if not all(is_own) and set(found) == set(LETTERS[: len(values)]):
            return None
        if 2 * sum(is_own) <= len(values):
            break
        values = [
            value[label.end() :].strip() if label and own else value
            for value, label, own in zip(values, labels, is_own, strict=True)
        ]
    return values


def _run(labels: list[re.Match[str]]) -> list[re.Match[str]]:
    run: list[re.Match[str]] = []
    for label in labels:
        if label["letter"].upper() == LETTERS[len(run)]:
            run.append(label)
    return run


def _may_be_prose(run: list[re.Match[str]], style: re.Pattern[str]) -> bool:
    """Two sentences may well end in `A.` and `B.`, or two lines begin with those letters."""
    starts_lines = all(label.string[label.start() - 1] == "\n" for label in run)
    return style is _STYLES[-1] or (style is not _STYLES[0] and not starts_lines)


def _names_things(run: list[re.Match[str]], pieces: list[str]) -> bool:
    """As in "Plan (A) costs 5 and plan (B) 7. Which is cheaper?": no value follows a label."""
    before = (label.string[max(0, label.start() - 2) : label.start()] for label in run)
    return "?" in pieces[-1] and all(map(_WORD_END.fullmatch, before))


def _trimmed(piece: str) -> str:
    piece = _MATH_MODE.sub("", piece)
    leading = _LEADING.match(piece)
    piece = piece[leading.end() if leading else 0 :]
    return (piece[:-200] + _TRAILING.sub("", piece[-200:])).rstrip("\\")
