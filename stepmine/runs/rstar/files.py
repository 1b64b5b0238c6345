"""rStar's result files: JSON Lines of the input's own columns, with each tree in `rstar`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from stepmine.problems.candidates import (
    SAMPLE_ROWS,
    Candidate,
    ReadOptions,
    problem_file,
)
from stepmine.problems.json_rows import parse_object, parse_row
from stepmine.problems.readers import OpenFile, read_errors
from stepmine.problems.rows import Reason, Rejection, Row
from stepmine.problems.sources import Source
from stepmine.problems.text import lines, open_text
from stepmine.runs.rstar.recorded import Recorded, read_tree
from stepmine.schemas.errors import UsageError
from stepmine.tasks.math.task import Math

_RAW_CHARS = 10_000
"""How much of a broken line `rejects` keeps. A whole one may run to megabytes."""


@dataclass(frozen=True)
class TreeFile:
    source: Source
    path: Path
    """Where it lies on a local disk."""

    def candidates(self, problem_set: str | None) -> Iterator[Candidate]:
        """Each line as a candidate problem, checked as `import` would check it without its tree."""
        rows = (_without_tree(number, line) for number, line in self._lines() if line)
        first = list(islice(rows, SAMPLE_ROWS))
        faults = [
            f"in line {row.number}, {row.cells.detail}"
            for row in first
            if isinstance(row.cells, Rejection)
        ]
        if len(faults) == len(first):
            raise UsageError(
                f"{self.source.name} holds no rStar tree: {faults[0] if faults else 'it is empty'}"
                ". Name a .jsonl file that rStar's main.py wrote, or add plain problems with "
                "`stepmine import`."
            )
        file = OpenFile("JSON Lines", chain(first, rows))
        options = ReadOptions(Math(), "question", "answer", name=problem_set)
        with read_errors(self.source):
            yield from problem_file(self.source, file, options)

    def trees(self, numbers: set[int]) -> Iterator[tuple[int, Recorded]]:
        """The trees on some lines, which `candidates` has found whole."""
        try:
            yield from ((n, _parse(line)[1]) for n, line in self._lines() if n in numbers)
        except Rejection as fault:
            raise UsageError(
                f"{self.source.name} changed while it was read. Import it again."
            ) from fault

    def _lines(self) -> Iterator[tuple[int, str]]:
        with read_errors(self.source), open_text(self.path, "UTF-8") as file:
            for number, line in enumerate(lines(file), 1):
                yield number, line.strip().lstrip("\ufeff")


def _without_tree(number: int, line: str) -> Row:
    try:
        return parse_row(number, json.dumps(_parse(line)[0]))
    except Rejection as fault:
        return Row(number, line[:_RAW_CHARS], fault)


def _parse(line: str) -> tuple[dict[str, Any], Recorded]:
    cells = parse_object(line)
    tree = read_tree(cells.pop("rstar", None))
    if missing := [name for name in ("question", "answer") if name not in cells]:
        raise Rejection(Reason.BROKEN, f"it has no `{missing[0]}`")
    return cells, tree
