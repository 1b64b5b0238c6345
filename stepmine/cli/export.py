"""`stepmine export`."""

from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, Round, WorkspaceOption
from stepmine.schemas.errors import UsageError

if TYPE_CHECKING:
    from stepmine.curation.selection import Funnel


def command(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="sft, ppm, ... (`stepmine recipes`), or a file.")
    ],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    format: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="trl, llama-factory, openrlhf, verl, rstar, parquet or jsonl.",
        ),
    ] = "trl",
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="DIR", help="A new folder, or a URI.")
    ] = None,
    round: Round = None,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="Only this run, such as solutions-NAME."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter of the recipe: keep=4."),
    ] = None,
    validation: Annotated[
        float | None, typer.Option(help="The share of problems to hold out.", show_default="0.05")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier export.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the funnel, and write nothing.")
    ] = False,
    memory_gb: Annotated[float, typer.Option(help="DuckDB spills to disk beyond this.")] = 2,
) -> None:
    """Write a recipe's rows as a dataset that a trainer loads unchanged."""
    from stepmine.curation.trainers import check_format
    from stepmine.jobs.export import EmptyExport, export, funnel

    parameters = dict(map(setting, settings or ()))
    if dry_run:
        check_format(format)
        counts = funnel(
            recipe,
            workspace=workspace,
            round=round,
            run=run,
            parameters=parameters,
            memory_gb=memory_gb,
        )
        show(recipe, counts)
        return
    if not out:
        raise UsageError("Name a folder with --out DIR, or add --dry-run to see the funnel alone.")
    try:
        with terminal.err.status("Exporting"):
            result = export(
                recipe,
                format=format,
                out=out,
                workspace=workspace,
                round=round,
                run=run,
                parameters=parameters,
                validation=validation,
                overwrite=overwrite,
                memory_gb=memory_gb,
            )
    except EmptyExport as empty:
        with terminal.results_as_logs():
            show(recipe, empty.funnel)
        raise
    show(recipe, result.funnel)
    rows = {split: terminal.counted(count, "row") for split, count in result.rows.items()}
    terminal.show_facts(f"Wrote {result.out}", rows)
    if result.usage:
        terminal.out.print(result.usage)


def show(recipe: str, funnel: "Funnel") -> None:
    width = len(f"{funnel.candidates:,}") + 1
    drops = [(terminal.plain(drop.reason), -drop.rows, drop.meaning) for drop in funnel.drops]
    lines = [("candidates", funnel.candidates, ""), *drops, ("kept", funnel.kept, "")]
    longest = max(len(name) for name, _, _ in lines)
    terminal.out.print(terminal.plain(f"Recipe {recipe}"), style="bold")
    for name, rows, meaning in lines:
        terminal.out.print(
            terminal.plain(f"  {name:<{longest}} {rows:>{width},}  {meaning}".rstrip())
        )


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set takes NAME=VALUE, such as keep=4, not {text}.")
    return name.strip(), value
