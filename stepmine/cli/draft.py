"""`stepmine draft`."""

import typer

from stepmine.cli import terminal
from stepmine.cli.generate import load_and_import, show_next, this_run
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    JobArgument,
    Overrides,
    ProblemsOption,
    WorkspaceOption,
    workspace_flag,
)
from stepmine.cli.progress import progress_bar


def command(
    job: JobArgument,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    problems: ProblemsOption = None,
    overrides: Overrides = None,
) -> None:
    """Make a prober's training data: drafts with and without passages. Run it again to resume."""
    from stepmine.jobs.draft import draft

    spec = load_and_import(job, overrides, problems, workspace)
    with progress_bar("Drafting", "with a correct draft") as on_progress:
        made = draft(
            spec, workspace=workspace, beam_options=beam_options or (), on_progress=on_progress
        )
    facts = {
        "Correct without passages": terminal.share(made.correct_without, made.done),
        "Correct with them": terminal.share(made.correct_with, made.done),
        "Failed": f"{made.failed:,}" if made.failed else "",
        "This run": this_run(made.this_call, made.seconds),
    }
    terminal.show_facts(made.run, facts)
    train = f"train prober{workspace_flag(workspace)} --set run={made.run}"
    show_next([train], workspace, has_failures=bool(made.failed))
    if made.this_call.failed:
        raise typer.Exit(1)
