"""`stepmine recipes`."""

from typing import Annotated

import typer

from stepmine.cli import terminal


def command(
    name: Annotated[str | None, typer.Argument(help="Print this recipe's SQL.")] = None,
) -> None:
    """List the packaged recipes, or print one to copy: stepmine recipes sft > mine.sql"""
    from stepmine.curation.recipe import load_recipe, packaged_recipes

    if name:
        typer.echo(terminal.plain(load_recipe(name).source), nl=False)
    else:
        summaries = {each: load_recipe(each).summary for each in packaged_recipes()}
        terminal.show_facts("Recipes", summaries)
