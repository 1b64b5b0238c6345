"""The interactive shell of `stepmine sql`, and its list of views."""

from contextlib import suppress
from importlib import import_module

from stepmine.cli import sql_output, terminal
from stepmine.curation.catalog import VIEWS, description
from stepmine.curation.recipe import nearest
from stepmine.curation.views import Connection, sql_type
from stepmine.schemas.errors import StepmineError, UsageError

_FORMATS = ("table", "csv", "json", "jsonl")
_HELP = f"""End a statement with a semicolon. Ctrl-C cancels it.
  .views        list the views
  .views NAME   describe a view's columns
  .format NAME  {", ".join(_FORMATS)}
  .quit         or Ctrl-D"""


def describe(view: str | None) -> None:
    """Print the documented columns of one view, or of all."""
    if view is not None and view not in VIEWS:
        raise UsageError(f"There is no view {view}.{nearest(view, VIEWS)} Try {', '.join(VIEWS)}.")
    for name in [view] if view else VIEWS:
        columns = {
            field.name: f"{sql_type(field.type):<9}  {description(field)}" for field in VIEWS[name]
        }
        terminal.show_facts(f"{name}: {description(VIEWS[name])}", columns)
        terminal.out.print()


def run(connection: Connection, format: str, max_rows: int) -> None:
    """Read and answer statements until the input ends. An error ends only its own statement."""
    with suppress(ImportError):
        import_module("readline")  # Gives `input` history and line editing.
    terminal.err.print(f"Views: {', '.join(VIEWS)}.\n{_HELP}", style="dim")
    while True:
        try:
            match (entry := _read()).rstrip(";").split():
                case [".quit" | ".exit" | "quit" | "exit"]:
                    return
                case [".views" | ".tables"]:
                    terminal.show_facts("Views", {k: description(v) for k, v in VIEWS.items()})
                case [".views", view]:
                    describe(view)
                case [".format", name] if name in _FORMATS:
                    format = name
                case [word, *_] if word.startswith("."):
                    terminal.err.print(_HELP)
                case [_, *_]:
                    sql_output.answer(connection, entry, format, max_rows)
        except EOFError:
            return
        except KeyboardInterrupt:
            terminal.err.print("\nCancelled.")
        except StepmineError as error:
            terminal.fail(str(error))


def _read() -> str:
    """A dot command, or lines up to a semicolon that is in no string or comment."""
    entry = input("stepmine> ").strip()
    while entry and not entry.startswith(".") and entry not in ("quit", "exit"):
        if sql_output.without_final_semicolon(entry) != entry:
            break
        entry += "\n" + input("     ...> ")
    return entry
