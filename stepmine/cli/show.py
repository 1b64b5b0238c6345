"""`stepmine show`."""

from typing import Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption

_PIPED_WIDTH = 100


def command(
    problem: Annotated[
        list[str],
        typer.Argument(metavar="PROBLEM", help="The start of its id, or words of its question."),
    ],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="Which run.", show_default="the latest round"),
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="Show the path to step #N, in full.")
    ] = None,
    tree: Annotated[int, typer.Option(metavar="N", help="If the problem has several.")] = 0,
    every_step: Annotated[
        bool, typer.Option("--all", help="Add the dropped and unvisited steps.")
    ] = False,
) -> None:
    """Print one problem's tree: each step's Q-value and visits, its answers and its pairs."""
    from stepmine.jobs.show import show

    width = terminal.out.width if terminal.out.is_terminal else _PIPED_WIDTH
    terminal.out.print(
        show(
            " ".join(problem),
            workspace=workspace,
            run=run,
            tree=tree,
            step=step,
            every_step=every_step,
            width=width,
        )
    )
