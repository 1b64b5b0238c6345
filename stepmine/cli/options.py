"""Options that several commands take."""

import shlex
from typing import Annotated

import typer

from stepmine.schemas.locations import DEFAULT_WORKSPACE

__all__ = [
    "DEFAULT_WORKSPACE",
    "WORKSPACE_VARIABLE",
    "BeamOptions",
    "JobArgument",
    "NameOption",
    "Overrides",
    "ProblemsOption",
    "Round",
    "RunOption",
    "WorkspaceOption",
    "workspace_flag",
]

WORKSPACE_VARIABLE = "STEPMINE_WORKSPACE"

WorkspaceOption = Annotated[
    str,
    typer.Option(
        "--workspace",
        "-w",
        envvar=WORKSPACE_VARIABLE,
        metavar="PATH_OR_URI",
        help="Where problems and results are kept.",
    ),
]
JobArgument = Annotated[
    str, typer.Argument(metavar="JOB", help="A YAML file, or a preset such as demo or round1.")
]
BeamOptions = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[-- BEAM_OPTIONS]", help="Passed to Beam, such as --runner=DaskRunner."
    ),
]
ProblemsOption = Annotated[
    str | None, typer.Option("--problems", metavar="FILE", help="Import this file first.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a job key: search.rollouts=4."),
]
NameOption = Annotated[
    str | None, typer.Option(help="A name for the run.", show_default="one from its settings")
]
RunOption = Annotated[
    str, typer.Option("--run", metavar="RUN", help="A run with trees, such as round-1.")
]
Round = Annotated[
    int | None,
    typer.Option("--round", metavar="N", min=1, help="Only this round.", show_default="all"),
]


def workspace_flag(workspace: str) -> str:
    """The option to add to a suggested command, with a space before it, or nothing."""
    return "" if workspace == DEFAULT_WORKSPACE else f" -w {shlex.quote(workspace)}"
