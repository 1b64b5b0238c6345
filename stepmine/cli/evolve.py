"""`stepmine evolve`."""

from contextlib import ExitStack
from dataclasses import astuple
from typing import TYPE_CHECKING

import typer

from stepmine.cli import terminal
from stepmine.cli.generate import load_and_import
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    JobArgument,
    Overrides,
    ProblemsOption,
    WorkspaceOption,
)
from stepmine.cli.progress import progress_bar

if TYPE_CHECKING:
    from collections.abc import Callable

    from stepmine.jobs.evolve import Evolution
    from stepmine.runs.launch import Progress
    from stepmine.runs.projection import Interval


def command(
    job: JobArgument,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    problems: ProblemsOption = None,
    overrides: Overrides = None,
) -> None:
    """Generate, filter, train and evaluate, round after round. Run it again to resume."""
    from stepmine.jobs.evolve import AwaitingModels, evolve

    spec = load_and_import(job, overrides, problems, workspace)
    with ExitStack() as bar:
        updates: dict[str, Callable[[Progress], None]] = {}

        def on_progress(title: str, now: "Progress") -> None:
            if title not in updates:
                updates[title] = bar.enter_context(progress_bar(title))
            updates[title](now)
            if now.done + now.failed >= now.problems:
                bar.close()  # Trainers draw bars of their own.

        try:
            result = evolve(
                spec, workspace=workspace, beam_options=beam_options or (), on_progress=on_progress
            )
        except AwaitingModels as waiting:
            terminal.out.print(terminal.plain(str(waiting)))
            raise typer.Exit(1) from None
    _show(result)


def _show(result: "Evolution") -> None:
    def share(interval: "Interval | None") -> str:
        return terminal.percent(*astuple(interval)) if interval else ""

    if result.start:
        terminal.show_facts("Start", {"pass@1": share(result.start)})
    for each in result.rounds:
        facts = {
            "Search": f"{each.generated_tokens:,} tokens, guided by {each.guided_by or 'answers'}",
            "Coverage": share(each.coverage),
            "New policy's pass@1": share(each.pass_at_1),
        }
        if pairs := each.pairs:
            right = terminal.percent(pairs.accuracy, pairs.low, pairs.high)
            facts["New PPM's pairs right"] = f"{right}; {pairs.length_accuracy:.1%} by length alone"
        if len(each.tries) > 1:
            for number, one in enumerate(each.tries, start=1):
                right = f"{one.pairs.accuracy:.1%} " if one.pairs else ""
                facts[f"PPM, try {number}"] = f"{right}{one}"
        terminal.show_facts(f"Round {each.round}", facts)
    if result.start is None:
        terminal.out.print("For pass@1, import held-out problems with --role eval.")
    if result.stopped:
        terminal.out.print(result.stopped)
