"""`stepmine regrade`."""

from typing import Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, Round, WorkspaceOption


def command(
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    round: Round = None,
    sandbox: Annotated[
        str | None,
        typer.Option(
            metavar="process|bubblewrap|docker",
            help="Where programs run.",
            show_default="each run's",
        ),
    ] = None,
) -> None:
    """Recompute verdicts, Q-values, flags and pairs from the stored trees, with no model."""
    from stepmine.jobs.regrade import regrade

    with terminal.err.status("Regrading"):
        report = regrade(workspace=workspace, round=round, sandbox=sandbox)
    facts = {
        "Problems": f"{report.problems:,}",
        "Trajectories": f"{report.trajectories:,}",
        "Verdicts changed": f"{sum(report.changed_verdicts.values()):,}",
    }
    for (before, after), count in sorted(report.changed_verdicts.items()):
        facts[f"  {before} to {after}"] = f"{count:,}"
    if report.changed_verifiers:
        facts["Verifier"] = f"{', '.join(report.changed_verifiers)}, changed since the run was made"
    terminal.show_facts("Regraded", facts)
