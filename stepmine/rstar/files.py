"""rStar's result files: JSON Lines of the input's own columns, with each tree in `rstar`."""

import json
import lzma
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fsspec

from stepmine.problems.candidates import Candidate, ReadOptions, open_problem_file
from stepmine.problems.rows import Reason, Rejection, UnreadableFile
from stepmine.problems.sources import Source
from stepmine.problems.text import lines, open_text
from stepmine.rstar.recorded import Recorded, read_tree
from stepmine.schemas.errors import UsageError

_RAW_CHARS = 10_000
"""How much of a broken line `rejects` keeps. A whole one may run to megabytes."""
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class TreeFile:
    source: Source
    path: Path
    """Where it lies on a local disk."""

    def candidates(self, problem_set: str | None, scratch: Path) -> Iterator[Candidate]:
        """Each line as a would-be problem, judged as `import` would judge it without its tree."""
        problem_set = problem_set or self.source.set_name
        whole, first_fault = 0, ""
        with scratch.open("w") as bare:
            for number, line in self._lines():
                try:
                    if line:
                        bare.write(json.dumps(_parse(line)[0]))
                        whole += 1
                except Rejection as fault:
                    first_fault = first_fault or f"in line {number}, {fault.detail}"
                    raw = line[:_RAW_CHARS].encode(errors="replace").decode()
                    origin = (self.source.name, number, raw, problem_set)
                    yield Candidate(*origin, reason=fault.reason.value, detail=fault.detail)
                bare.write("\n")  # Always, so that rows keep their line numbers.
        if not whole:
            raise UsageError(
                f"{self.source.name} holds no rStar tree: {first_fault or 'it is empty'}. Name a "
                ".jsonl file that rStar's main.py wrote, or add plain problems with "
                "`stepmine import`."
            )
        local = replace(self.source, fs=fsspec.filesystem("file"), path=str(scratch))
        with open_problem_file(local, ReadOptions("question", "answer", name=problem_set)) as file:
            yield from file

    def trees(self, numbers: set[int]) -> Iterator[tuple[int, Recorded]]:
        """The trees on some lines, which `candidates` has found whole."""
        try:
            yield from ((n, _parse(line)[1]) for n, line in self._lines() if n in numbers)
        except Rejection as fault:
            raise UsageError(
                f"{self.source.name} changed while it was read. Import it again."
            ) from fault

    def _lines(self) -> Iterator[tuple[int, str]]:
        try:
            with open_text(self.path, "UTF-8") as file:
                for number, line in enumerate(lines(file), 1):
                    yield number, line.strip().lstrip("\ufeff")
        except UnreadableFile as error:
            raise UsageError(f"Cannot import {self.source.name}: {error}") from error
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise UsageError(f"Cannot read {self.source.name}: {cause}.") from error


def _parse(line: str) -> tuple[dict[str, Any], Recorded]:
    try:
        cells = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Rejection(Reason.BROKEN, "it is not valid JSON, or is cut short") from error
    if not isinstance(cells, dict):
        raise Rejection(Reason.BROKEN, "it is not a JSON object")
    tree = read_tree(cells.pop("rstar", None))
    if missing := [name for name in ("question", "answer") if name not in cells]:
        raise Rejection(Reason.BROKEN, f"it has no `{missing[0]}`")
    return cells, tree
