"""`stepmine sql`."""

import sys
from pathlib import PurePosixPath
from typing import Annotated, Literal, get_args

import typer

from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from stepmine.schemas.errors import UsageError

OutputFormat = Literal["table", "csv", "json", "jsonl", "parquet"]


def command(
    query: Annotated[
        str | None,
        typer.Argument(help="DuckDB SQL. Without it: standard input, or a shell at a terminal."),
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    format: Annotated[
        OutputFormat | None, typer.Option(show_default="table, or by the name of --out")
    ] = None,
    file: Annotated[
        str | None, typer.Option("--file", "-f", metavar="FILE", help="Read the SQL from a file.")
    ] = None,
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="FILE", help="Write the rows to a file.")
    ] = None,
    max_rows: Annotated[
        int, typer.Option(min=0, help="The most rows that a table shows; 0 for all.")
    ] = 200,
    views: Annotated[
        bool, typer.Option("--views", help="Describe every view, or the one named as QUERY.")
    ] = False,
) -> None:
    """Query the workspace's problems and results, also during a run."""
    import stepmine
    from stepmine.cli import sql_output, sql_shell
    from stepmine.curation.recipe import read_sql

    if query and query.startswith("--") and "\n" not in query:
        raise UsageError(f"There is no option {query}. See `stepmine sql --help`.")
    if views:
        sql_shell.describe(query)
        return
    if query is not None and file:
        raise UsageError("Give the SQL either as an argument or with --file, not both.")
    chosen = format or (PurePosixPath(out).suffix[1:].lower() if out else "table")
    if chosen not in get_args(OutputFormat):
        raise UsageError(
            f"The name {out} does not tell its format. Add --format, or end it in .csv, .json, "
            ".jsonl or .parquet."
        )
    if chosen == "parquet" and not out:
        raise UsageError("Parquet needs a file to go to. Add --out FILE.")
    with stepmine.connect(workspace=workspace) as connection:
        if file:
            query = read_sql(file)
        elif query is None and sys.stdin.isatty() and not out:
            sql_shell.run(connection, chosen, max_rows)
            return
        elif query in (None, "-"):
            query = sys.stdin.read()
        if not query or not query.strip():
            raise UsageError('There is no SQL to run. Try: stepmine sql "FROM outcomes LIMIT 5"')
        sql_output.answer(connection, query, chosen, max_rows, out)
