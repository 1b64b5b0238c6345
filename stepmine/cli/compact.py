"""`stepmine compact`."""

from typing import Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption


def command(
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    round: Annotated[int | None, typer.Option(help="Only this round.", show_default="all")] = None,
) -> None:
    """Merge small result files into few large ones, so that queries are fast. No row changes."""
    from stepmine.jobs.compact import compact

    with terminal.err.status("Merging files") as spinner:
        report = compact(
            workspace=workspace,
            round=round,
            on_progress=lambda done: spinner.update(f"Merging files: {done:,} problems so far"),
        )
    files = terminal.counted(report.files_after, "file")
    if report.problems:
        merged = f"Merged the results of {terminal.counted(report.problems, 'problem')}."
        terminal.out.print(f"{merged} {report.files_before:,} files are now {files}.")
    else:
        terminal.out.print(f"There is nothing to merge. The results are in {files}.")
    if report.in_use:
        terminal.out.print(
            f"{report.in_use:,} of them are replaced, but an open query still reads them. "
            "Run this again when it has ended."
        )
