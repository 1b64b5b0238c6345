"""Results go to standard output and all else to standard error. Text stays text on both."""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout

from rich.console import Console
from rich.text import Text

from stepmine.schemas.inert import plain as plain

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

FRONT_END_REMEDY = (
    "that process limits the job, not the GPU; start vLLM with --api-server-count 4, "
    "or use a shorter prompt"
)


def fail(message: str) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), plain(message)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")


def failures(failed: int, unusable: int) -> str:
    cause = f", {unusable:,} of them with nothing usable written" if unusable else ""
    return f"{failed:,}{cause}" if failed else ""


def drops(steps: int, dropped: int, cause: str | None) -> str:
    """The share of steps that were dropped, and the main cause."""
    if not steps:
        return ""
    mostly = f", most often for {cause}" if cause else ""
    return f"{dropped:,} of {steps:,} steps ({dropped / steps:.1%}){mostly}"


def percent(value: float, low: float, high: float) -> str:
    """A share with its interval."""
    return f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def auc(value: float, low: float, high: float) -> str:
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def span(seconds: float) -> str:
    """A duration in its two largest units."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days:,} d {hours} h"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def show_facts(title: str, facts: Mapping[str, str]) -> None:
    """A heading over aligned names and values. Empty values are left out."""
    width = max(map(len, facts))
    out.print(plain(title), style="bold")
    for name, value in facts.items():
        if value:
            out.print(plain(f"  {name:<{width}}  {value}"))


def show_run(round: int, run: str, kind: str, facts: Mapping[str, str], suffix: str = "") -> None:
    """Facts about a run. With no gold, nothing can be called solved."""
    from stepmine.store.manifests import holds_data

    if kind == "consensus":
        facts = {"Labelled" if name == "Solved" else name: fact for name, fact in facts.items()}
        suffix = f", by consensus{suffix}"
    show_facts(f"Round {round}{'' if holds_data(round, run) else f', {run}'}{suffix}", facts)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns under their headings, after a blank line."""
    lines = [[plain(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    out.print()
    for index, line in enumerate(lines):
        cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        out.print(f"  {'  '.join(cells)}".rstrip(), style="" if index else "bold")


@contextmanager
def results_as_logs() -> Iterator[None]:
    """Send what is printed meanwhile to standard error: it is not this command's own result."""
    with redirect_stdout(sys.stderr):
        yield


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else "dim"
        err.print(plain(self.format(record)), style=style)


def show_logs() -> None:
    """Show the package's own log lines."""
    logger = logging.getLogger("stepmine")
    logger.handlers = [_Handler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
