"""`stepmine import-rstar`."""

from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.generate import show_next
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption, workspace_flag
from stepmine.schemas.errors import UsageError

if TYPE_CHECKING:
    from stepmine.jobs.import_rstar import RstarImport


def command(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="rStar's .jsonl results: paths, globs or URIs."),
    ],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    round: Annotated[int, typer.Option(min=1, help="The round that the trees become.")] = 1,
    name: Annotated[
        str | None,
        typer.Option(metavar="SET", help="The problem set's name.", show_default="the file's"),
    ] = None,
    sandbox: Annotated[
        str | None,
        typer.Option(
            metavar="process|bubblewrap|docker", help="Where the steps run.", show_default="a job's"
        ),
    ] = None,
) -> None:
    """Add trees made by microsoft/rStar. Their steps are run again, and their answers regraded."""
    from stepmine.jobs.import_rstar import import_rstar

    result = import_rstar(*files, workspace=workspace, round=round, name=name, sandbox=sandbox)
    show(result, workspace)
    if not (result.added or result.present):
        raise UsageError(
            "No tree was imported: every line was skipped, for the reasons above. "
            "Mend the lines, and import the files again."
        )


def show(result: "RstarImport", workspace: str) -> None:
    facts = {
        "Trees": f"{result.added:,} added, {result.present:,} already in the round, "
        f"{sum(result.skipped.values()):,} skipped"
    }
    for reason, count in result.skipped.items():
        facts[f"  {reason}"] = f"{count:,}, such as {result.examples[reason]}"
    if result.added:
        facts |= {
            "Solved": f"{result.solved:,} of {result.added:,}",
            "Steps": f"{result.steps:,} stored, of which {result.steps_dropped:,} failed or are "
            f"malformed; {result.steps_cut_off:,} that followed those are left out",
            "Outputs": f"{result.outputs_changed:,} changed when run again",
            "Answers": f"rStar had accepted {result.false_accepts:,} wrong, "
            f"and rejected {result.false_rejects:,} correct",
        }
    terminal.show_facts(f"Round {result.round}", facts)

    where = workspace_flag(workspace)
    steps = []
    if result.skipped:
        steps.append(f'sql{where} "SELECT source, row, reason, detail FROM rejects"')
    if result.added or result.present:
        steps += [f"report{where}", f"export sft{where} --format trl --out sft-data"]
    show_next(steps, workspace, has_failures=False)
