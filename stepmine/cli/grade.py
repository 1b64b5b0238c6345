"""`stepmine grade`."""

from typing import Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption


def command(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="JSON Lines with gold and predicted; - for standard input."
        ),
    ],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Grade predictions against golds: the same rows come out, each with its verdict."""
    from stepmine.jobs.grade import grade

    result = grade(file, workspace=workspace)
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in result.verdicts.items())
    rows = terminal.counted(result.rows, "row")
    terminal.err.print(f"Graded {rows}{': ' if counts else ''}{counts}.")
