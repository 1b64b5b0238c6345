"""`stepmine generate`."""

import shlex
from typing import TYPE_CHECKING

import typer

from stepmine.cli import import_problems, terminal
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    JobArgument,
    Overrides,
    ProblemsOption,
    WorkspaceOption,
)
from stepmine.cli.progress import progress_bar

if TYPE_CHECKING:
    from stepmine.jobs.generate import Summary
    from stepmine.schemas.job import Job


def command(
    job: JobArgument,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    problems: ProblemsOption = None,
    overrides: Overrides = None,
) -> None:
    """Search a round's problems and store the trees. Run it again to do only what is missing."""
    from stepmine.jobs.generate import generate

    spec = load_and_import(job, overrides, problems, workspace)
    with progress_bar(f"Round {spec.round}") as on_progress:
        summary = generate(
            spec,
            workspace=workspace,
            beam_options=beam_options or (),
            on_progress=on_progress,
        )
    show(summary, workspace)
    if summary.this_call.failed:
        raise typer.Exit(1)


def load_and_import(
    job: str, overrides: list[str] | None, problems: str | None, workspace: str
) -> "Job":
    """Validate the job and import its problems here, so that the import's report is shown."""
    import stepmine

    spec: Job = stepmine.load_job(job, overrides or ())
    if source := problems or spec.problems:
        with terminal.results_as_logs():
            import_problems.show(stepmine.import_problems(source, workspace=workspace))
    return spec.model_copy(update={"problems": None})


def show(summary: "Summary", workspace: str) -> None:
    call = summary.this_call
    facts = {
        "Solved": terminal.share(summary.solved, summary.done),
        "Failed": f"{summary.failed:,}" if summary.failed else "",
        "Trajectories": f"{summary.trajectories:,}",
        "Pairs": f"{summary.pairs:,}",
        "Tokens": f"{summary.generated_tokens:,} generated, {summary.prompt_tokens:,} in prompts",
        "This run": "nothing was left to do",
    }
    if call.problems:
        facts["This run"] = (
            f"{terminal.counted(call.problems, 'problem')} in "
            f"{terminal.span(summary.seconds)}, "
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
