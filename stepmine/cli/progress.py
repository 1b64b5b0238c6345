"""A progress bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from stepmine.cli import terminal

if TYPE_CHECKING:
    from stepmine.runs.launch import Progress

_LOG_SECONDS = 30


@contextmanager
def progress_bar(
    title: str, solved: str | None = "solved"
) -> Iterator[Callable[["Progress"], None]]:
    from rich import progress as rich

    bar = rich.Progress(
        rich.TextColumn("{task.description}"),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TextColumn("{task.fields[detail]}"),
        rich.TimeElapsedColumn(),
        rich.TimeRemainingColumn(),
        console=terminal.err,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=1800,
        disable=not terminal.err.is_terminal,
    )
    task = bar.add_task(title, total=None, detail="starting")
    logged = time.monotonic()

    def update(now: "Progress") -> None:
        nonlocal logged
        finished = now.done + now.failed
        parts = [f"{now.solved:,} {solved}"] if solved else []
        parts += [f"{now.failed:,} failed"] if now.failed else []
        detail = ", ".join([*parts, f"{now.generated_tokens:,} tokens"])
        bar.update(task, total=now.problems, completed=finished, detail=detail)
        if bar.disable and time.monotonic() - logged >= _LOG_SECONDS:
            logged = time.monotonic()
            terminal.err.print(f"{title}: {finished:,}/{now.problems:,}, {detail}")

    with bar:
        yield update
