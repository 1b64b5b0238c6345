"""The `stepmine` command. Each module here parses one command's arguments and shows its result.

Commands import their job when they run, so that none pays for another's libraries.
"""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from stepmine import __version__
from stepmine.cli import (
    audit,
    compact,
    doctor,
    draft,
    estimate,
    evaluate,
    evolve,
    export,
    generate,
    grade,
    import_problems,
    import_rstar,
    import_solutions,
    label,
    prompt,
    recipes,
    regrade,
    repair,
    report,
    review,
    runs,
    show,
    sql,
    status,
    terminal,
    train,
)
from stepmine.cli.help import Command, Group
from stepmine.schemas.errors import StepmineError, UsageError, is_disk_full

_INTERRUPTED = 130  # The status with which typer answers KeyboardInterrupt.

app = typer.Typer(
    help="Make step-level training data for math reasoning models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    cls=Group,
)
_COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Make data": {
        "import": import_problems.command,
        "estimate": estimate.command,
        "generate": generate.command,
        "status": status.command,
        "import-solutions": import_solutions.command,
        "import-rstar": import_rstar.command,
    },
    "Label steps, and measure the labels": {
        "label": label.command,
        "review": review.command,
        "audit": audit.command,
    },
    "Look at it, and hand it over": {
        "show": show.command,
        "sql": sql.command,
        "report": report.command,
        "recipes": recipes.command,
        "export": export.command,
    },
    "Train and evaluate": {
        "train": train.command,
        "evaluate": evaluate.command,
        "evolve": evolve.command,
        "draft": draft.command,
        "convert-reward": train.convert_command,
    },
    "Check and mend": {
        "doctor": doctor.command,
        "prompt": prompt.command,
        "grade": grade.command,
        "regrade": regrade.command,
        "repair": repair.command,
        "compact": compact.command,
    },
}
for panel, commands in _COMMANDS.items():
    for name, command in commands.items():
        settings = {"ignore_unknown_options": name == "sql"}  # A query may begin with `--`.
        app.command(name, cls=Command, rich_help_panel=panel, context_settings=settings)(command)
app.add_typer(runs.app, name="runs", rich_help_panel="Make data")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        terminal.out.print(f"stepmine {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None: ...


def main() -> None:
    """Exit with 0 when done, 1 when failed or incomplete, and 2 on bad usage or input."""
    terminal.show_logs()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As orderly as Ctrl-C.
    try:
        try:
            app(prog_name="stepmine")
        finally:
            with suppress(BrokenPipeError):
                print(end="", flush=True)  # Or a full disk would show only as Python exits.
    except SystemExit as end:
        if end.code != _INTERRUPTED:
            raise
        terminal.fail("Interrupted. Nothing finished is lost; run the same command to go on.")
        sys.exit(1)
    except StepmineError as error:
        terminal.fail(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        if not is_disk_full(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try its buffer again.
        terminal.fail(
            f"Cannot write {error.filename or 'the output or a temporary file'}: "
            f"{error.strerror}. Make room there, or point TMPDIR at a larger disk, "
            "and run the same command again."
        )
        sys.exit(1)
