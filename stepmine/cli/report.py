"""`stepmine report`."""

from typing import Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, Round, WorkspaceOption


def command(
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    out: Annotated[str, typer.Option(metavar="FILE", help="A path or a URI.")] = "report.html",
    round: Round = None,
    problem: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID_OR_WORDS", help="Show the trees of the problems that match. Repeatable."
        ),
    ] = None,
    trees: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Problems to sample from each round for the tree viewer.",
            show_default="24, or 0 with --problem",
        ),
    ] = None,
) -> None:
    """Write one HTML file of coverage, funnels, cost, trees and accuracy."""
    from stepmine.jobs.report import write_report

    made = write_report(
        workspace=workspace, out=out, round=round, problem_ids=problem or (), trees=trees
    )
    pages = {"round": made.rounds, "named run": made.named_runs, "import": made.imports}
    counts = [terminal.counted(len(runs), noun) for noun, runs in pages.items() if runs]
    counts += [terminal.counted(made.trees, "tree")] if counts else []
    counts += [terminal.counted(made.evaluations, "evaluation")] if made.evaluations else []
    counts += ["consensus counts"] if made.consensus_rounds else []
    terminal.out.print(
        terminal.plain(f"Wrote {made.path}: {', '.join(counts)}, {made.bytes / 1000:,.0f} kB.")
    )
