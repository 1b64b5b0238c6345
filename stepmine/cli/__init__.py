"""The `stepmine` command. Each module here parses one command's arguments and shows its result.

Commands import their job when they run, so that none pays for another's libraries.
"""

import sys

import typer

from stepmine.cli import import_problems, terminal
from stepmine.schemas.errors import StepmineError, UsageError

app = typer.Typer(
    help="Make step-level training data for math reasoning models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("import")(import_problems.command)


def main() -> None:
    """Exit with 0 when done, 1 when failed or incomplete, and 2 on bad usage or input."""
    terminal.show_logs()
    try:
        app(prog_name="stepmine")
    except StepmineError as error:
        terminal.fail(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
