"""`stepmine repair`."""

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption


def command(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Check every file, and rebuild or drop the damaged ones."""
    from stepmine.jobs.repair import repair

    with terminal.err.status("Checking files"):
        report = repair(workspace=workspace)
    lines = [
        f"Checked {terminal.counted(report.checked, 'file')}: {len(report.damaged):,} damaged."
    ]
    lines += [f"  {path}" for path in report.damaged]
    if report.rebuilt:
        lines.append(
            f"Rebuilt {terminal.counted(report.rebuilt, 'problem')} from the stored trees."
        )
    if report.dropped:
        lines.append(
            f"Dropped the results of {terminal.counted(report.dropped, 'problem')}. "
            "`stepmine generate` makes them again."
        )
    if report.needs_import:
        lines.append(
            "Imported rows were lost. Run each `stepmine import` again, evaluation sets and "
            "--decontaminate included: it adds only what is missing, and no tree is lost."
        )
    terminal.out.print(terminal.plain("\n".join(lines)))
