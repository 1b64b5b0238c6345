"""Rows of JSON Lines, and of JSON documents of any size."""

import json
import re
from collections.abc import Iterator
from itertools import count
from typing import IO, Any, Literal, Self

from stepmine.problems.rows import (
    MAX_NESTING,
    MAX_ROW_CHARS,
    MAX_SCAN_CHARS,
    Reason,
    Rejection,
    Row,
    UnreadableFile,
    too_long,
)
from stepmine.problems.text import lines

_CHUNK = 1 << 20
_SPACE = re.compile(r"[\s\ufeff]*")
_BRACKET_OR_STRING = re.compile(r'[][{}]|"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_KEY = re.compile(r'"((?:[^"\\]|\\.)*+)"\s*:')
_ROWS_MEMBER = re.compile(
    r'"(?:data|rows|records|items|problems|questions|examples?|train|test)"\s*:\s*(?=\[\s*\{)',
    re.IGNORECASE,
)
_OF_A_ROW = {"question", "problem", "passage", "context", "table", "paragraphs", "story"}
"""An object with one of these is a row, and no mere wrapper of rows."""
_TOO_DEEP = f"it nests more than {MAX_NESTING} levels deep"


class WrittenFloat(float):
    """A JSON number that remembers its spelling, so that the gold `1e5` stays `1e5`."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


_DECODER = json.JSONDecoder(parse_float=WrittenFloat, strict=False)


def read_lines(file: IO[str]) -> Iterator[Row]:
    """One row for each line that is not blank."""
    for number, line in enumerate(lines(file), 1):
        # Files that were joined with `cat` have byte-order marks in the middle.
        if text := line.strip().lstrip("\ufeff"):
            yield parse_row(number, text.removesuffix(","))


def read_document(file: IO[str]) -> Iterator[Row]:
    """The items of an array, bare or as in `{"data": [...]}`, or objects one after another."""
    scanner = Scanner(file)
    wrapped = scanner.enter_wrapper()
    numbers = count(1)
    while first := scanner.peek():
        if first != "[":
            yield scanner.row(next(numbers))
            scanner.skip(",")
            continue
        scanner.skip("[")
        while not scanner.skip("]"):
            yield scanner.row(next(numbers))
            if not scanner.skip(",") and scanner.peek() != "]":
                raise scanner.damage("a comma or the closing `]` is missing")
        if wrapped:
            scanner.leave_wrapper()


def json_kind(start: str, suffix: str) -> Literal["JSON", "JSON Lines"] | None:
    """Which kind of JSON a file holds, if any, from the start of its text and its suffix."""
    if re.match(r'\[\s*[]{["]|\{ *\n\s*"', start):  # An array, or objects spread over lines.
        return "JSON"
    if suffix in ("jsonl", "ndjson"):
        return "JSON Lines"
    if re.match(r'\{\s*["}]', start):
        return "JSON Lines" if _wrapper_end(start) is None else "JSON"
    return "JSON" if suffix == "json" else None


def parse_object(text: str) -> dict[str, Any]:
    """The object in a JSON text. Raises `Rejection` if it holds anything else."""
    try:
        if isinstance(value := _DECODER.decode(text), dict):
            return value
        detail = "it is not a JSON object"
    except RecursionError:
        raise Rejection(Reason.TOO_LARGE, _TOO_DEEP) from None
    except json.JSONDecodeError as error:
        detail = f"not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except ValueError:
        detail = "it holds a number with thousands of digits; write it in quotes"
    raise Rejection(Reason.BROKEN, detail)


def parse_row(number: int, text: str, parsed: object = None) -> Row:
    """The row for one JSON text. It is rejected unless the text is an object within the limits.

    A caller that has `parsed` the text already saves doing so again.
    """
    if len(text) > MAX_ROW_CHARS:
        return too_long(number, text)
    try:
        value = parsed if isinstance(parsed, dict) else parse_object(text)
    except Rejection as rejection:
        return Row(number, text, rejection.with_traceback(None))
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return Row(number, text, value)
    return Row(number, text, Rejection(Reason.TOO_LARGE, _TOO_DEEP))


def _wrapper_end(text: str) -> int | None:
    """Where the list of rows begins, if the text is an object that only wraps such a list."""
    for member in _ROWS_MEMBER.finditer(text, 0, 10_000):
        try:
            wrapper = json.loads(text[: member.end()] + "[]}")
        except (ValueError, RecursionError):
            continue
        return None if _OF_A_ROW & wrapper.keys() else member.end()
    return None


class Scanner:
    """Reads a JSON text one value at a time, in bounded memory.

    Unlike a streaming parser such as ijson, it goes on after a damaged item, as when LaTeX has
    single backslashes, and it keeps each item's text and each number's spelling.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._text = ""
        self._at = 0
        self._lines_passed = 0

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space is not None
            self._at = space.end()
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def row(self, number: int) -> Row:
        if not self.peek():
            raise self.damage("the file ends too early")
        while True:
            start = self._at
            try:
                value, self._at = _DECODER.raw_decode(self._text, start)
                return parse_row(number, self._text[start : self._at], value)
            except (ValueError, RecursionError):
                if end := self._closing_bracket():
                    self._at = end
                    return parse_row(number, self._text[start:end])
            if not self._extend():
                begins = self._text[self._at : self._at + 30].partition("\n")[0]
                raise self.damage(f"item {number} ({begins!r}...) is cut short or is not JSON")

    def key(self) -> str:
        """The name of an object's next member. Its value is then next."""
        while self.peek():
            if match := _KEY.match(self._text, self._at):
                self._at = match.end()
                return match[1]
            if self.peek() != '"' or not self._extend():
                break
        raise self.damage("a key in quotes is missing")

    def enter_wrapper(self) -> bool:
        end = _wrapper_end(self._text) if self.peek() == "{" else None
        self._at = end or self._at
        return end is not None

    def leave_wrapper(self) -> None:
        while self._extend():
            pass
        rest = self._text[self._at :]
        if re.search(r"\[\s*\{", rest):
            raise UnreadableFile(
                "it holds more than one list of rows. Put each in a file of its own."
            )
        if isinstance(members := parse_row(0, '{"rows": []' + rest).cells, Rejection):
            raise self.damage("what follows the list of rows is not valid")
        if shared := sorted(_OF_A_ROW & members.keys()):
            raise UnreadableFile(
                f"`{shared[0]}` follows its list of rows. Move it before the list."
            )
        self._at = len(self._text)

    def damage(self, cause: str) -> UnreadableFile:
        line = self._lines_passed + self._text.count("\n", 0, self._at) + 1
        return UnreadableFile(f"its JSON breaks at line {line}: {cause}. Mend it and import again.")

    def _closing_bracket(self) -> int | None:
        """Where the value ends, going by brackets alone: this steps over a damaged item."""
        if self._text[self._at] not in "[{":
            return None
        depth = 0
        for token in _BRACKET_OR_STRING.finditer(self._text, self._at):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                return token.end()
            if depth > 1000 * MAX_NESTING:
                raise self.damage(_TOO_DEEP)
        return None

    def _extend(self) -> bool:
        """Drop what has been read, and at least double the rest. False at the end of the file."""
        unread = len(self._text) - self._at
        if unread >= MAX_SCAN_CHARS:
            raise self.damage(f"an item is longer than the limit of {MAX_SCAN_CHARS:,} characters")
        more = self._file.read(max(_CHUNK, unread))
        self._lines_passed += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
