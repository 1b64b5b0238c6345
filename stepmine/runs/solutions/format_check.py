"""Noticing solutions in another format, whose code would otherwise be taken for words."""

from collections.abc import Iterable, Sequence
from typing import Any

from stepmine.formats import FORMATS, Format, MalformedStep
from stepmine.problems.rows import Rejection, UnreadableFile
from stepmine.runs.solutions.steps import cut


def check_format(format: Format, sample: Iterable[Any]) -> None:
    """Raises UnreadableFile if it finds no output, and a built-in format finds one in most."""
    solutions = list(sample)
    if _with_output(format, solutions):
        return
    counts = {
        name: _with_output(FORMATS.find(name).create(), solutions) for name in FORMATS.built_in
    }
    if fitting := [name for name, count in counts.items() if 2 * count > len(solutions)]:
        raise UnreadableFile(
            "its solutions hold code with its output, which this format would not run. "
            f"Use --format {' or '.join(fitting)}."
        )


def _with_output(format: Format, solutions: Sequence[Any]) -> int:
    count = 0
    for solution in solutions:
        try:
            count += any(step.output is not None for step in cut(format, solution))
        except (Rejection, MalformedStep):
            continue
    return count
