"""Options that several commands take."""

from typing import Annotated

import typer

from stepmine.schemas.locations import DEFAULT_WORKSPACE

__all__ = ["DEFAULT_WORKSPACE", "Overrides", "Round", "WorkspaceOption"]

WorkspaceOption = Annotated[
    str,
    typer.Option(
        "--workspace",
        "-w",
        envvar="STEPMINE_WORKSPACE",
        metavar="PATH_OR_URI",
        help="Where problems and results are kept.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a job key: search.rollouts=4."),
]
Round = Annotated[
    int | None, typer.Option("--round", min=1, help="Only this round.", show_default="all")
]
