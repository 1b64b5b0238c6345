"""`stepmine estimate`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from stepmine.cli import terminal
from stepmine.cli.generate import load_and_import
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
    from stepmine.jobs.estimate import Estimate
    from stepmine.jobs.job_file import JobSource
    from stepmine.runs.projection import Interval


def command(
    job: JobArgument,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    problems: ProblemsOption = None,
    overrides: Overrides = None,
    sample: Annotated[
        int | None, typer.Option(help="Problems in the pilot.", show_default="2%, from 64 to 4,096")
    ] = None,
    gpus: Annotated[
        float | None,
        typer.Option(
            help="GPUs that serve the policy.", show_default="one a URL, or the workers' own"
        ),
    ] = None,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="RUN", help="Price `label` on this run, and not a round."),
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="With --run: label or review.", show_default="label")
    ] = None,
) -> None:
    """Run a pilot on a random sample, and project the whole's time, tokens, storage and yield."""
    from stepmine.jobs.estimate import estimate

    spec: JobSource = job
    if run is None:
        spec, overrides, problems = load_and_import(job, overrides, problems, workspace), [], None
    with progress_bar("Pilot", None if run else "solved") as on_progress:
        result = estimate(
            spec,
            problems=problems,
            overrides=overrides or (),
            run=run,
            kind=kind,
            workspace=workspace,
            beam_options=beam_options or (),
            sample=sample,
            gpus=gpus,
            on_progress=on_progress,
        )
    _show(result)


def _show(result: "Estimate") -> None:
    def ranged(interval: "Interval", form: Callable[[float], str] = "{:,.0f}".format) -> str:
        return f"{form(interval.value):>15}  ({form(interval.low)} to {form(interval.high)})"

    made = {"Solved": result.solved, "Trajectories": result.trajectories, "Pairs": result.pairs}
    terminal.show_facts(
        f"Projected for {result.problems:,} problems from {result.sampled:,}, with 95% intervals",
        {
            f"Wall time on {terminal.counted(result.workers, 'worker')}": ranged(
                result.seconds, terminal.span
            ),
            f"GPU-hours on {result.gpus:g}": ranged(result.gpu_hours, "{:,.2f}".format),
            "Generated tokens": ranged(result.generated_tokens),
            "Prompt tokens": ranged(result.prompt_tokens),
            "Storage": ranged(result.storage_bytes, lambda size: decimal(round(size))),
            **{name: ranged(each) for name, each in made.items() if not result.source_run},
        },
    )
    notes = [f"The pilot's rows are stored as the run {result.run}; no training recipe takes them."]
    if drops := terminal.drops(result.steps, result.dropped_steps, result.drop_cause):
        notes.append(f"The pilot dropped {drops}.")
    if result.failed:
        notes.append(f"{result.failed:,} of the pilot's problems failed, and are left out.")
    if result.is_limited_by_front_end:
        notes.append(
            f"A server's front end used {result.front_end_load:.0%} of a core: "
            f"{terminal.FRONT_END_REMEDY}. Then estimate again."
        )
    elif not result.was_saturated:
        notes.append(
            "The pilot was too small to fill every worker, so a whole run should run faster. "
            "For a better time, make --sample a few times run.concurrency for each worker."
        )
    terminal.out.print(terminal.plain("\n" + "\n".join(notes)))
