"""`stepmine prompt`."""

import json
from typing import Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, JobArgument, Overrides, WorkspaceOption


def command(
    job: JobArgument,
    question: Annotated[
        str | None, typer.Option(help="The problem to ask.", show_default="one of the workspace's")
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    overrides: Overrides = None,
) -> None:
    """Show what the job's policy is given for a problem, and where its sampling stops."""
    from stepmine.jobs.prompt import prompt

    first = prompt(job, question=question, overrides=overrides or (), workspace=workspace)
    sections = [("prompt", first.text)] if first.text is not None else []
    sections += [(message["role"], message["content"]) for message in first.messages]
    sections += [("tool", json.dumps(tool, indent=2)) for tool in first.tools]
    for title, text in [*sections, ("stop", json.dumps(first.stop))]:
        terminal.out.print(f"--- {title}", style="bold")
        terminal.out.print(terminal.plain(text))
