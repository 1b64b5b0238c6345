"""`stepmine runs`, with `compare`, `discard` and `restore`."""

import math
import os
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.help import Command, Group
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    WORKSPACE_VARIABLE,
    WorkspaceOption,
    workspace_flag,
)

if TYPE_CHECKING:
    from stepmine.jobs.runs import DiscardedRun
    from stepmine.runs.paired import Paired
    from stepmine.runs.projection import Interval

RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="Its name; or ROUND/RUN, if several rounds have it.")
]

app = typer.Typer(cls=Group)


@app.callback(invoke_without_command=True)
def command(context: typer.Context, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the runs; or compare two, discard one, or restore one."""
    if context.invoked_subcommand:  # --workspace may stand before it too.
        os.environ[WORKSPACE_VARIABLE] = workspace
        return
    from stepmine.jobs.runs import list_runs

    found = list_runs(workspace=workspace)
    if found.runs:
        headings = ["Round", "Run", "Kind", "State", "Done", "Solved", "Tokens", "Model"]
        rows = [
            [
                *(str(each.round), each.run, each.kind or "", each.state),
                f"{each.done:,} of {each.problems:,}",
                *("" if n is None else f"{n:,}" for n in (each.solved, each.generated_tokens)),
                each.model or "",
            ]
            for each in found.runs
        ]
        terminal.show_table(headings, rows)
    else:
        terminal.out.print("There are no runs. Start one with `stepmine generate JOB`.")
    if found.discarded:
        rows = [
            [str(each.round), each.run, str(each.copy), f"{each.discarded:%Y-%m-%d %H:%M} UTC"]
            for each in found.discarded
        ]
        terminal.show_table(["Round", "In the trash", "Copy", "Discarded"], rows)


@app.command(cls=Command)
def compare(
    first: RunArgument, second: RunArgument, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Compare solved problems, rows and cost, on the problems that both runs have done."""
    from stepmine.jobs.compare import compare_runs

    found = compare_runs(first, second, workspace=workspace)
    names = found.first, found.second
    alone = zip(found.solved_only_by, names, strict=True)
    left_out = [f"{n:,} failed in {name}" for n, name in zip(found.failed, names, strict=True) if n]
    if found.other_golds:
        left_out.append(f"{found.other_golds:,} have other golds (run `stepmine regrade`)")
    facts = {key: f"{one}, then {other}" for key, (one, other) in found.settings.items()}
    facts["Solved by one alone"] = ", ".join(f"{n:,} by {name}" for n, name in alone)
    facts["Left out"] = ", ".join(left_out)
    shared = terminal.counted(found.problems, "shared problem")
    terminal.show_facts(f"{found.first}, then {found.second}, on {shared}", facts)
    terminal.show_table(["", *names, "Change"], map(_row, found.figures))
    terminal.out.print(
        "\nIntervals are 95%. A * marks a change that is beyond chance.\n"
        "Rows are counted, not checked: `stepmine audit` measures how many are sound."
    )


@app.command(cls=Command)
def discard(run: RunArgument, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Move a run to the workspace's trash, with its labels and reviews."""
    from stepmine.jobs.runs import discard_run

    gone = discard_run(run, workspace=workspace)
    lines = [f"Moved {_names(gone)} to {gone.folder} ({gone.bytes / 1e6:,.1f} MB)."]
    if gone.models:
        lines.append(f"Trained on it, and still in the workspace: {', '.join(gone.models)}.")
    lines.append(f"To undo: stepmine runs restore{workspace_flag(workspace)} {shlex.quote(run)}")
    terminal.out.print(terminal.plain("\n".join(lines)))


@app.command(cls=Command)
def restore(
    run: RunArgument,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    copy: Annotated[
        int | None,
        typer.Option(metavar="N", help="If the trash has several.", show_default="the last"),
    ] = None,
) -> None:
    """Bring a discarded run back."""
    from stepmine.jobs.runs import restore_run

    back = restore_run(run, workspace=workspace, copy=copy)
    terminal.out.print(terminal.plain(f"Restored {_names(back)}."))


def _names(run: "DiscardedRun") -> str:
    return run.run + (f" (with {' and '.join(run.notes)})" if run.notes else "")


def _row(figure: "Paired") -> list[str]:
    sides = figure.first, figure.second
    if figure.is_ratio:
        cells = [_spelt(each, _amount) for each in sides]
        change = "× " + _spelt(figure.change, lambda x: f"{x:.2f}")
    else:
        cells = [terminal.percent(each.value, each.low, each.high) for each in sides]
        change = _spelt(figure.change, lambda x: f"{100 * x:+.1f}", " points")
    return [figure.name, *cells, change + " *" * figure.is_clear]


def _amount(value: float) -> str:
    return f"{value:,.2f}" if value < 100 else f"{value:,.0f}"


def _spelt(interval: "Interval", number: Callable[[float], str], unit: str = "") -> str:
    value, low, high = (
        "∞" if math.isinf(x) else number(x) for x in (interval.value, interval.low, interval.high)
    )
    return f"{value}{unit} ({low} to {high})"
