"""`stepmine doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, Overrides, WorkspaceOption

if TYPE_CHECKING:
    from stepmine.jobs.doctor import Check

_NAME_WIDTH = 21


def command(
    job: Annotated[
        str | None,
        typer.Argument(
            metavar="[JOB]", help="A YAML file or a preset. Adds a check of its policy."
        ),
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    overrides: Overrides = None,
) -> None:
    """Check the sandbox's confinement, the grader, the policy and the storage on this machine."""
    from stepmine.jobs.doctor import doctor

    diagnosis = doctor(job, overrides=overrides or (), workspace=workspace, on_check=_show)
    if failed := sum(not check.passed for check in diagnosis.checks):
        terminal.fail(f"{failed} of {len(diagnosis.checks)} checks failed.")
        raise typer.Exit(1)


def _show(check: "Check") -> None:
    mark = ("ok    ", "green") if check.passed else ("FAIL  ", "bold red")
    detail = terminal.plain(check.detail).replace("\n", "\n" + " " * (len(mark[0]) + _NAME_WIDTH))
    terminal.out.print(Text.assemble(mark, check.name.ljust(_NAME_WIDTH), detail))
