"""`stepmine review`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.generate import show_next
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    Overrides,
    WorkspaceOption,
    workspace_flag,
)
from stepmine.cli.progress import progress_bar
from stepmine.schemas.errors import UsageError

if TYPE_CHECKING:
    from stepmine.jobs.review import ReviewSummary
    from stepmine.runs.review_import import FileSummary

_MOST_REFUSALS = 50


def command(
    job: Annotated[
        str | None, typer.Argument(metavar="[JOB]", help="A YAML file with a reviewer.")
    ] = None,
    beam_options: BeamOptions = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="A run with trees, such as round-1.")
    ] = None,
    file: Annotated[
        str | None,
        typer.Option("--file", metavar="FILE", help="Import opinions, such as an audit's sample."),
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    overrides: Overrides = None,
    name: Annotated[
        str | None, typer.Option(help="A name for the run; with --file, for the reviewer.")
    ] = None,
) -> None:
    """Take a second opinion on a run's steps: from a critic, a reward model, or a file."""
    from stepmine.jobs.review import review

    if file and not (job or overrides):
        imported = review(file=file, workspace=workspace, run=run, name=name)
        show_file(imported, workspace)
        raise typer.Exit(1 if imported.refused else 0)
    if file or not (job and run):
        raise UsageError("Give either a job and --run RUN, or --file FILE with no job or --set.")
    with progress_bar("Review", None) as on_progress:
        summary = review(
            job,
            run=run,
            workspace=workspace,
            overrides=overrides or (),
            name=name,
            beam_options=beam_options or (),
            on_progress=on_progress,
        )
    show(summary, workspace)
    if summary.failed:
        raise typer.Exit(1)


def show(summary: "ReviewSummary", workspace: str) -> None:
    from stepmine.reviewing.failures import REMEDIES
    from stepmine.schemas.review_tables import Failure

    unjudged = sum(summary.no_verdict.values())
    shown = summary.sound + summary.faulty + unjudged
    problems = max(each.problems for each in summary.passes)
    worked = f"{terminal.counted(problems, 'problem')} in {terminal.span(summary.seconds)}"
    tokens = f"{summary.generated_tokens:,} generated, {summary.prompt_tokens:,} in prompts"
    facts = {
        "Reviewer": summary.reviewer,
        "Sound": terminal.share(summary.sound, shown),
        "With a wrong step": terminal.share(summary.faulty, shown),
        "No verdict": terminal.share(unjudged, shown) if unjudged else "",
        **{f"  {c}": f"{n:,}. {REMEDIES[Failure(c)]}" for c, n in summary.no_verdict.items()},
        "Failed": terminal.counted(summary.failed, "problem") if summary.failed else "",
        "Tokens": tokens if summary.prompt_tokens else "",
        "This run": worked if problems else "nothing was left to do",
    }
    terminal.show_facts(f"Solutions of {summary.source_run}, in {summary.run}", facts)
    where, run = workspace_flag(workspace), shlex.quote(summary.source_run)
    steps = [
        f'sql{where} "SELECT problem_id, step, reason FROM reviews WHERE score < 0.5 LIMIT 5"',
        f"export sft{where} --run {run} --set reviews=agree --dry-run",
        f"audit{where} --run {run}",
    ]
    show_next(steps, workspace, has_failures=bool(summary.failed))
    if not shown:
        terminal.out.print("Nothing was chosen for review. Try --set review.solutions=all.")
    if unjudged:
        terminal.out.print("To ask again where there is no verdict, add --set review.retry=true.")
    if summary.waiting:
        terminal.out.print(
            f"The recipes now keep {summary.waiting:,} more in place of those with a wrong step. "
            "Run the same command again to review them."
        )


def show_file(summary: "FileSummary", workspace: str) -> None:
    known = ", all known already" if summary.taken and not summary.changed_problems else ""
    contested = (
        f"{terminal.counted(summary.contested_steps, 'step')} called right in one row and wrong "
        "in another. They count as wrong."
    )
    facts = {
        "Taken": terminal.counted(summary.taken, "verdict") + known,
        "Blank": terminal.counted(summary.blank, "row") if summary.blank else "",
        "Contested": contested if summary.contested_steps else "",
        "Refused": terminal.counted(len(summary.refused), "row") if summary.refused else "",
    }
    terminal.show_facts(summary.file, facts)
    for number, why in summary.refused[:_MOST_REFUSALS]:
        terminal.out.print(terminal.plain(f"    row {number}: {why}"))
    if len(summary.refused) > _MOST_REFUSALS:
        terminal.out.print(f"    and {len(summary.refused) - _MOST_REFUSALS:,} more")
    if summary.refused:
        terminal.out.print("Correct those rows and import the file again. Nothing counts twice.")
    if summary.taken:
        where = workspace_flag(workspace)
        audits = [f"audit{where} --run {shlex.quote(run)}" for run in summary.source_runs]
        show_next(audits, workspace, has_failures=False)
