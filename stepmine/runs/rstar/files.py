"""rStar's result files: JSON Lines of the input's own columns, with each tree in `rstar`."""

import json
from collections.abc import Iterator
from itertools import islice

from stepmine.problems.candidates import SAMPLE_ROWS, ProblemFile
from stepmine.problems.json_rows import parse_object, parse_row
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.readers import OpenFile, read_errors
from stepmine.problems.rows import Reason, Rejection, Row
from stepmine.problems.sources import Source
from stepmine.problems.text import lines, open_text
from stepmine.runs.imports.intake import Read
from stepmine.runs.rstar.recorded import read_tree
from stepmine.schemas.errors import UsageError

_RAW_CHARS = 10_000
"""How much of a broken line `rejects` keeps. A whole one may run to megabytes."""


def read_trees(source: Source, options: ReadOptions) -> Iterator[Read]:
    """Each line as `import` would check it without its tree, and that tree as JSON."""
    with read_errors(source), source.fetched() as path:
        with open_text(path, "UTF-8") as text:
            first = [row for row, _ in islice(_rows(lines(text)), SAMPLE_ROWS)]
        faults = [
            f"in line {row.number}, {row.cells.detail}"
            for row in first
            if isinstance(row.cells, Rejection)
        ]
        if len(faults) == len(first):
            raise UsageError(
                f"{source.name} holds no rStar tree: {faults[0] if faults else 'it is empty'}"
                ". Name a .jsonl file that rStar's main.py wrote, or add plain problems with "
                "`stepmine import`."
            )
        file = ProblemFile(source, OpenFile("JSON Lines", path, iter(first)), options)
        with open_text(path, "UTF-8") as text:
            yield from ((file.candidate(row), [tree]) for row, tree in _rows(lines(text)))


def _rows(texts: Iterator[str]) -> Iterator[tuple[Row, bytes]]:
    for number, text in enumerate(texts, 1):
        if not (line := text.strip().lstrip("\ufeff")):
            continue
        try:
            cells = parse_object(line)
            read_tree(states := cells.pop("rstar", None))
            if missing := [name for name in ("question", "answer") if name not in cells]:
                raise Rejection(Reason.BROKEN, f"it has no `{missing[0]}`")
            yield parse_row(number, json.dumps(cells)), json.dumps(states).encode()
        except Rejection as fault:
            yield Row(number, line[:_RAW_CHARS], fault), b""
