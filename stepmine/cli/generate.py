"""`stepmine generate`."""

from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import import_report, terminal
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    JobArgument,
    Overrides,
    ProblemsOption,
    WorkspaceOption,
    workspace_flag,
)
from stepmine.cli.progress import progress_bar

if TYPE_CHECKING:
    from stepmine.jobs.generate import Summary
    from stepmine.runs.launch import Progress
    from stepmine.schemas.job import Job


def command(
    job: JobArgument,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    problems: ProblemsOption = None,
    overrides: Overrides = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Make the run round-N-NAME, beside the round's own."
        ),
    ] = None,
) -> None:
    """Search a round's problems and store the trees. Run it again to do only what is missing."""
    from stepmine.jobs.generate import generate

    spec = load_and_import(job, overrides, problems, workspace)
    solved = "labelled" if spec.search.strategy == "mutual" else "solved"
    with progress_bar(f"Round {spec.round}", solved) as on_progress:
        summary = generate(
            spec,
            workspace=workspace,
            beam_options=beam_options or (),
            on_progress=on_progress,
            name=name,
        )
    show(summary, workspace)
    if summary.this_call.unfinished(summary.done):
        raise typer.Exit(1)


def load_and_import(
    job: str, overrides: list[str] | None, problems: str | None, workspace: str
) -> "Job":
    """Validate the job and import its problems here, so that the import's report is shown."""
    import stepmine

    spec: Job = stepmine.load_job(job, overrides or ())
    if source := problems or spec.problems:
        import_first(source, workspace, spec.task.name)
    return spec.model_copy(update={"problems": None})


def import_first(source: str, workspace: str, task: str, role: str = "train") -> None:
    """Import a run's problems. The report is shown unless every row was imported before."""
    import stepmine

    report = stepmine.import_problems(source, workspace=workspace, role=role, task=task)
    if any(file.present < file.rows for file in report.files):
        with terminal.results_as_logs():
            import_report.show(report)
    import_report.require_problems(report)


def show(summary: "Summary", workspace: str) -> None:
    from stepmine.store.manifests import holds_data, round_run

    call = summary.this_call
    facts = {
        "Solved": terminal.share(summary.solved, summary.done),
        "Failed": terminal.failures(summary.failed, summary.unusable),
        "Trajectories": f"{summary.trajectories:,}",
        "Pairs": f"{summary.pairs:,}",
        "Dropped": terminal.drops(summary.steps, summary.dropped_steps, summary.drop_cause),
        "Tokens": f"{summary.generated_tokens:,} generated, {summary.prompt_tokens:,} in prompts",
        "This run": this_run(call, summary.seconds),
    }
    if call.cached_tokens:
        facts["Prefix cache"] = f"{call.cached_tokens / call.prompt_tokens:.1%} of prompt tokens"
    terminal.show_run(summary.round, summary.run, summary.kind, facts)

    where, run = workspace_flag(workspace), summary.run
    is_named = not holds_data(summary.round, run)
    export = f"export sft{where}" + f" --run {run}" * is_named
    if summary.kind == "consensus":
        steps = [
            f'sql{where} "SELECT answer, confidence, agreed FROM consensus LIMIT 10"',
            f"{export} --set label_sources=gold,consensus --format trl --out sft-data",
        ]
    else:
        look = f"runs compare{where} {round_run(summary.round)} {run}" if is_named else None
        steps = [
            look or f'sql{where} "SELECT question, text, q_values FROM sft LIMIT 1"',
            f"report{where}",
            f"{export} --format trl --out sft-data",
        ]
    show_next(steps, workspace, has_failures=bool(summary.failed))
    if call.failed and not call.unfinished(summary.done):
        terminal.out.print("They have failed before, so the round counts as finished without them.")


def this_run(call: "Progress", seconds: float) -> str:
    if not call.problems:
        return "nothing was left to do"
    speed = f", {call.generated_tokens / seconds:,.1f} tokens/s" if call.generated_tokens else ""
    return f"{terminal.counted(call.problems, 'problem')} in {terminal.span(seconds)}{speed}"


def show_next(commands: list[str], workspace: str, *, has_failures: bool) -> None:
    errors = f'sql{workspace_flag(workspace)} "SELECT error, count(*) FROM outcomes GROUP BY ALL"'
    lines = "".join(f"\n  stepmine {each}" for each in [errors] * has_failures + commands)
    terminal.out.print(terminal.plain(f"\nNext:{lines}"))
    if has_failures:
        terminal.out.print("Run the same command again to retry the problems that failed.")
