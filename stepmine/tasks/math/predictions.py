"""Grade a JSON Lines stream of golds and predictions, as its rows arrive."""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack
from typing import Any, NamedTuple, TextIO

from stepmine.problems.json_rows import parse_object
from stepmine.problems.rows import Reason, Rejection
from stepmine.problems.text import READ_ERRORS
from stepmine.schemas.errors import StorageError, UsageError
from stepmine.schemas.locations import resolve
from stepmine.schemas.protocols import Grader, grader_for
from stepmine.schemas.records import Verdict
from stepmine.tasks.math import open_grader

_UNREADABLE = (*READ_ERRORS, ImportError, ValueError)
_CHUNK_BYTES = 1 << 16
_MAX_LINE_BYTES = 16 << 20
_EXAMPLE = 'Each line must be a JSON object such as {"gold": "1/2", "predicted": "0.5"}.'


class _Row(NamedTuple):
    fields: dict[str, Any]
    golds: list[str]
    predicted: str | None


def grade_predictions(file: str, out: TextIO) -> Counter[str]:
    """Write each row with its verdict, and count the verdicts. Runs an event loop of its own."""
    counts: Counter[str] = Counter()
    stack = AsyncExitStack()
    # Reading and writing stay outside the loop, where Ctrl-C can interrupt them.
    with asyncio.Runner() as runner:
        try:
            grader = runner.run(stack.enter_async_context(open_grader()))
            for rows in _batches(file):
                verdicts = runner.run(_grade_all(grader, rows))
                _write(out, rows, verdicts)
                counts.update(verdict.value for verdict in verdicts)
        finally:
            runner.run(stack.aclose())
    return counts


async def _grade_all(grader: Grader, rows: list[_Row]) -> list[Verdict]:
    def grade(row: _Row) -> Awaitable[Verdict]:
        question = row.fields.get("question")
        own = grader_for(grader, question) if isinstance(question, str) else grader
        return own.grade(row.golds, row.predicted or "")

    return await asyncio.gather(*map(grade, rows))


def _write(out: TextIO, rows: list[_Row], verdicts: list[Verdict]) -> None:
    try:
        for row, verdict in zip(rows, verdicts, strict=True):
            out.write(json.dumps(row.fields | {"verdict": verdict}) + "\n")
        out.flush()
    except BrokenPipeError:
        raise  # The reader has seen enough, as `head` does.
    except OSError as error:
        raise StorageError(
            f"Cannot write the graded rows: {error.strerror or error}.\n"
            "Free some space or send the output elsewhere, and run the command again."
        ) from error


def _batches(file: str) -> Iterator[list[_Row]]:
    """The rows that have arrived so far, so that a pipe gets its verdicts without delay."""
    name = "standard input" if file == "-" else file
    number = 0
    for lines in _lines(file):
        rows = []
        for line in lines:
            number += 1
            try:
                if line.removeprefix(b"\xef\xbb\xbf").strip():
                    rows.append(_row(line))
            except Rejection as fault:
                yield rows
                raise UsageError(f"Line {number} of {name}: {fault.detail}.\n{_EXAMPLE}") from None
        yield rows


def _lines(file: str) -> Iterator[list[bytes]]:
    try:
        with ExitStack() as stack:
            read: Callable[[int], bytes]
            if file == "-":
                read = sys.stdin.buffer.read1  # type: ignore[union-attr]
            else:
                filesystem, path = resolve(file)
                read = stack.enter_context(filesystem.open(path, compression="infer")).read
            rest = b""
            while len(rest) <= _MAX_LINE_BYTES and (chunk := read(_CHUNK_BYTES)):
                *lines, rest = (rest + chunk).split(b"\n") if b"\n" in chunk else [rest + chunk]
                yield lines
            yield [rest]
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(
            f"Cannot read {file}: {cause}.\nGive a JSON Lines file, or - for standard input."
        ) from error


def _row(line: bytes) -> _Row:
    if len(line) > _MAX_LINE_BYTES:
        raise Rejection(Reason.TOO_LARGE, f"it is longer than {_MAX_LINE_BYTES >> 20} MB")
    try:
        fields = parse_object(text := line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Rejection(Reason.BROKEN, "it is not UTF-8 text") from None
    for key in ("gold", "predicted"):
        if key not in fields:
            keys = ", ".join(fields)[:200] or "none"
            raise Rejection(Reason.BROKEN, f'it has no "{key}" (its keys: {keys})')
    # Numbers as they were written: a float would round a long decimal.
    written = json.loads(text, parse_float=str, parse_int=str, parse_constant=str, strict=False)
    gold, predicted = written["gold"], written["predicted"]
    golds = [str(one) for one in (gold if isinstance(gold, list) else [gold]) if one is not None]
    if isinstance(predicted, list | dict):
        predicted = json.dumps(predicted, ensure_ascii=False)
    return _Row(fields, golds, None if predicted is None else str(predicted))
