"""`stepmine label`."""

import shlex
from typing import TYPE_CHECKING

import typer

from stepmine.cli import terminal
from stepmine.cli.generate import show_next, this_run
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    JobArgument,
    NameOption,
    Overrides,
    RunOption,
    WorkspaceOption,
    workspace_flag,
)
from stepmine.cli.progress import progress_bar

if TYPE_CHECKING:
    from stepmine.jobs.label import LabelSummary

_UNKNOWN = {
    "unsolved": "the completer never solved the problem; try a stronger one, or check the gold",
    "uncertain": "the evidence ran out; call again with more label.completions",
    "unusable": "most completions were cut off or gave no answer that could be graded",
    "in_thinking": "the fault is in the thinking, which gets no label",
    "not_graded": "the solution's own answer is missing, or could not be graded",
}


def command(
    job: JobArgument,
    run: RunOption,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    name: NameOption = None,
    overrides: Overrides = None,
) -> None:
    """Find each wrong solution's first error, by having the job's policy complete its prefixes."""
    from stepmine.jobs.label import label

    with progress_bar("Label", None) as on_progress:
        summary = label(
            job,
            run=run,
            workspace=workspace,
            name=name,
            overrides=overrides or (),
            beam_options=beam_options or (),
            on_progress=on_progress,
        )
    _show(summary, workspace)
    if summary.this_call.unfinished(summary.done):
        raise typer.Exit(1)


def _show(summary: "LabelSummary", workspace: str) -> None:
    reasons = dict(summary.reasons)
    correct, found = reasons.pop("correct", 0), reasons.pop("found", 0)
    facts = {
        "Problems": f"{summary.done:,}",
        "Failed": terminal.failures(summary.failed, 0),
        "Right answers": f"{correct:,}, taken to have no error",
        "First error found": terminal.share(found, found + sum(reasons.values())) + " of the rest",
        **{f"Unknown, {key}": f"{count:,}: {_UNKNOWN[key]}" for key, count in reasons.items()},
        "Completions": f"{summary.completions:,}",
        "Tokens": f"{summary.generated_tokens:,} generated, {summary.prompt_tokens:,} in prompts",
        "This run": this_run(summary.this_call, summary.seconds),
    }
    terminal.show_facts(f"First errors in {summary.source_run}, as the run {summary.run}", facts)
    where = workspace_flag(workspace)
    steps = [
        f'sql{where} "SELECT first_error, confidence, successes, failures FROM first_errors '
        "WHERE reason = 'found' LIMIT 10\"",
        f"audit{where} --run {shlex.quote(summary.source_run)}",
    ]
    show_next(steps, workspace, has_failures=bool(summary.failed))
