"""`stepmine repair`."""

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from stepmine.schemas.errors import StepmineError


def command(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Check every file, and rebuild what is damaged from the trees that are whole."""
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
    if report.estimated:
        lines.append(
            f"The `prompt_tokens` of {terminal.counted(report.estimated, 'problem')} were lost. "
            "Each has an even share of its commit's total, or 0 if that was lost too."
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
    if report.trashed:
        lines.append(f"Moved {terminal.counted(len(report.trashed), 'file')} to the trash:")
        lines += [f"  {path}" for path in report.trashed]
    terminal.out.print(terminal.plain("\n".join(lines)))
    if report.waiting:
        raise StepmineError(
            "\n".join(["Some trees are kept, but not yet rebuilt.", *report.waiting])
        )
