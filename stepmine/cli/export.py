"""`stepmine export`."""

from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, Round, WorkspaceOption
from stepmine.schemas.errors import UsageError

if TYPE_CHECKING:
    from stepmine.curation.lengths import TokenCounts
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
        typer.Option("--run", metavar="RUN", help="Only this run, such as round-1-NAME."),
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
    tokenizer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Count the rows' tokens with this model's.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", help="Leave out longer rows. Needs --tokenizer.")
    ] = None,
) -> None:
    """Write a recipe's rows as a dataset that a trainer loads unchanged."""
    from stepmine.curation.trainers import check_format
    from stepmine.jobs.export import EmptyExport, export, funnel

    parameters = dict(map(setting, settings or ()))
    if dry_run and tokenizer is None and max_tokens is None:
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
    if not (out or dry_run):
        raise UsageError("Name a folder with --out DIR, or add --dry-run to see the funnel alone.")
    try:
        # Tokens are counted in the finished rows, so a dry run makes those too, and keeps none.
        with terminal.err.status("Exporting"), TemporaryDirectory() as scratch:
            result = export(
                recipe,
                format=format,
                out=out if out and not dry_run else f"{scratch}/export",
                workspace=workspace,
                round=round,
                run=run,
                parameters=parameters,
                validation=validation,
                overwrite=overwrite,
                memory_gb=memory_gb,
                tokenizer=tokenizer,
                max_tokens=max_tokens,
            )
    except EmptyExport as empty:
        with terminal.results_as_logs():
            show(recipe, empty.funnel)
        raise
    show(recipe, result.funnel)
    if result.tokens:
        _show_tokens(result.tokens, sum(result.rows.values()))
    if dry_run:
        return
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


def _show_tokens(tokens: "TokenCounts", rows: int) -> None:
    facts = {
        "In all": f"{tokens.total:,}",
        "In a row": f"median {tokens.median:,}, 95% within {tokens.percentile_95:,}, "
        f"longest {tokens.longest:,}",
    }
    if tokens.limit:
        limit = f"the trainer's default {tokens.limit_name} of {tokens.limit:,}"
        facts["Too long"] = f"{terminal.share(tokens.over_limit, rows)} rows are over {limit}"
    if tokens.over_limit:
        facts["Remedy"] = f"raise that to {tokens.longest}, or add --max-tokens {tokens.limit}"
    terminal.show_facts(f"Tokens, by {tokens.tokenizer}", facts)


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--set takes NAME=VALUE, such as keep=4, not {text}.")
    return name.strip(), value
