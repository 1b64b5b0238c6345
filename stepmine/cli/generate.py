"""`stepmine generate`."""

import shlex
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import import_problems, terminal
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    JobArgument,
    Overrides,
    WorkspaceOption,
)
from stepmine.cli.progress import progress_bar

if TYPE_CHECKING:
    from stepmine.jobs.generate import Summary


def command(
    job: JobArgument,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    problems: Annotated[
        str | None, typer.Option(metavar="FILE", help="Import this file first.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Search a round's problems and store the trees. Run it again to do only what is missing."""
    import stepmine

    spec = stepmine.load_job(job, overrides or ())
    if source := problems or spec.problems:
        with terminal.results_as_logs():
            import_problems.show(stepmine.import_problems(source, workspace=workspace))
    with progress_bar(f"Round {spec.round}") as on_progress:
        summary = stepmine.generate(
            spec.model_copy(update={"problems": None}),
            workspace=workspace,
            beam_options=beam_options or (),
            on_progress=on_progress,
        )
    show(summary, workspace)
    if summary.this_call.failed:
        raise typer.Exit(1)


def show(summary: "Summary", workspace: str) -> None:
    call = summary.this_call
    share = f" ({summary.solved / summary.done:.0%})" if summary.done else ""
    facts = {
        "Solved": f"{summary.solved:,} of {summary.done:,}{share}",
        "Failed": f"{summary.failed:,}" if summary.failed else "",
        "Trajectories": f"{summary.trajectories:,}",
        "Pairs": f"{summary.pairs:,}",
        "Tokens": f"{summary.generated_tokens:,} generated, {summary.prompt_tokens:,} in prompts",
        "This run": "nothing was left to do",
    }
    if call.problems:
        facts["This run"] = (
            f"{terminal.counted(call.problems, 'problem')} in "
            f"{timedelta(seconds=round(summary.seconds))}, "
            f"{call.generated_tokens / summary.seconds:,.1f} tokens/s"
        )
    if call.cached_tokens:
        facts["Prefix cache"] = f"{call.cached_tokens / call.prompt_tokens:.1%} of prompt tokens"
    terminal.show_facts(f"Round {summary.round}", facts)

    where = "" if workspace == DEFAULT_WORKSPACE else f" -w {shlex.quote(workspace)}"
    steps = [
        f'sql{where} "SELECT difficulty, count(*) FROM outcomes GROUP BY ALL"',
        f'sql{where} "SELECT question, text, q_values FROM sft LIMIT 1"',
        f"export sft{where} --format trl --out sft-data",
    ]
    if summary.failed:
        steps.insert(0, f'sql{where} "SELECT error, count(*) FROM outcomes GROUP BY ALL"')
    terminal.out.print(terminal.plain("\nNext:" + "".join(f"\n  stepmine {s}" for s in steps)))
    if summary.failed:
        terminal.out.print("Run the same command again to retry the problems that failed.")
