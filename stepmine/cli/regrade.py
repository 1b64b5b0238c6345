"""`stepmine regrade`."""

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, Round, WorkspaceOption


def command(workspace: WorkspaceOption = DEFAULT_WORKSPACE, round: Round = None) -> None:
    """Recompute verdicts, Q-values and pairs from the stored trees, with no model."""
    from stepmine.jobs.regrade import regrade

    with terminal.err.status("Regrading"):
        report = regrade(workspace=workspace, round=round)
    facts = {
        "Problems": f"{report.problems:,}",
        "Trajectories": f"{report.trajectories:,}",
        "Verdicts changed": f"{sum(report.changed_verdicts.values()):,}",
    }
    for (before, after), count in sorted(report.changed_verdicts.items()):
        facts[f"  {before} to {after}"] = f"{count:,}"
    terminal.show_facts("Regraded", facts)
