"""`stepmine import`."""

from typing import TYPE_CHECKING

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption

if TYPE_CHECKING:
    from stepmine.jobs.import_problems import ImportReport


def command(files: list[str], workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Add problem files to the workspace."""
    from stepmine.jobs.import_problems import import_problems

    show(import_problems(*files, workspace=workspace))


def show(report: "ImportReport") -> None:
    terminal.out.print(f"Added {report.added:,} problems.")
