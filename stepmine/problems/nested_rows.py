"""Rows that hold several questions, on one passage or table: each question gets its own row."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from stepmine.problems.columns import Cells, key_of
from stepmine.problems.rows import MAX_SCAN_CHARS, Reason, Rejection, Row, to_json

_ASKING = ("question", "problem", "Question", "Problem")


def unnest(rows: Iterator[Row], expected: Collection[str]) -> Iterator[Row]:
    """Other rows pass as they are. From the first that is split, rows are numbered by position."""
    numbers = None
    for row in rows:
        try:
            questions = _questions(row.cells, expected) if isinstance(row.cells, dict) else []
        except Rejection as fault:
            row, questions = Row(row.number, row.raw, fault), []
        if questions:
            numbers = numbers or count(row.number)
            yield from (Row(next(numbers), to_json(cells), cells) for cells in questions)
        else:
            yield Row(next(numbers), row.raw, row.cells) if numbers else row


def _questions(cells: Cells, expected: Collection[str]) -> list[Cells]:
    if "question" in cells or "problem" in cells:
        return []
    with suppress(AttributeError, LookupError, TypeError):
        if "paragraphs" in cells and any("qas" in each for each in cells["paragraphs"]):
            return list(_squad_questions(cells))
    lists = [name for name, cell in cells.items() if _lists_questions(cell)]
    if len(lists) != 1:
        return []
    shared = {name: cell for name, cell in cells.items() if name != lists[0]}
    # The row has a question or a gold of its own, or the user's path reaches into it.
    if any(key_of(name) == wanted.partition(".")[0] for name in shared for wanted in expected):
        return []
    if len(to_json(shared)) * len(cells[lists[0]]) > MAX_SCAN_CHARS:
        detail = f"with what they share, its questions pass {MAX_SCAN_CHARS:,} characters"
        raise Rejection(Reason.TOO_LARGE, detail)
    return [shared | own for own in cells[lists[0]]]


def _lists_questions(cell: Any) -> bool:
    if not (isinstance(cell, list) and cell and all(isinstance(item, dict) for item in cell)):
        return False
    return any(name in cell[0] for name in _ASKING)


def _squad_questions(article: Cells) -> Iterator[Cells]:
    for paragraph in article["paragraphs"]:
        for asked in paragraph.get("qas") or [{}]:
            yield {
                "question": asked.get("question"),
                "answers": list(dict.fromkeys(each["text"] for each in asked.get("answers", ()))),
                "id": asked.get("id"),
                "title": article.get("title"),
                "context": paragraph["context"],
            }
