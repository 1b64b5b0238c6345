"""`stepmine status`."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption

if TYPE_CHECKING:
    from stepmine.jobs.status import RoundStatus

_WATCH_SECONDS = 5
_REMEDIES = {
    "policy": "as it should be; if the GPUs are not full, raise run.concurrency",
    "reward": "give the reward model more GPUs",
    "front end": terminal.FRONT_END_REMEDY,
    "sandbox": "give the workers more cores",
    "grader": "give the workers more cores",
    "worker": "its event loop has no CPU to spare; run more worker processes",
}


def command(
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    watch: Annotated[bool, typer.Option("--watch", help="Keep showing it, until Ctrl-C.")] = False,
) -> None:
    """Show each run's progress, speed and bottleneck. Works from any machine."""
    if not watch:
        _show_all(workspace, clear=False)
        return
    with suppress(KeyboardInterrupt):
        while True:
            _show_all(workspace, clear=True)
            time.sleep(_WATCH_SECONDS)


def _show_all(workspace: str, *, clear: bool) -> None:
    from stepmine.jobs.status import status

    runs = status(workspace=workspace, every_run=True)
    if clear:
        terminal.out.clear()
    if not runs:
        terminal.out.print("No round has started. Start one with `stepmine generate JOB`.")
    for state in sorted(runs, key=lambda state: state.activity is not None):  # Live ones last.
        _show(state)


def _show(state: "RoundStatus") -> None:
    left_out = f"{terminal.counted(state.left_out, 'more problem')} could be searched"
    facts = {
        "Done": terminal.share(state.done, state.problems),
        "Left out": left_out if state.left_out else "",
        "Failed": terminal.failures(state.failed, state.unusable) or "0",
    }
    if state.trajectories or state.steps:  # Labels and reviews have no trees.
        facts |= {
            "Solved": terminal.share(state.solved, state.done),
            "Data": f"{state.trajectories:,} trajectories, {state.pairs:,} pairs",
            "Dropped": terminal.drops(state.steps, state.dropped_steps, state.drop_cause),
        }
    if state.kind in ("evaluate", "rescore") and "Solved" in facts:
        facts["Solved"] += " by any sample; the view `evaluations` has the accuracy"
        del facts["Data"]
    facts["Tokens"] = f"{state.generated_tokens:,} generated"
    phase = "finished" if state.done + state.failed >= state.problems else "not running"
    if state.kind == "import":
        del facts["Failed"], facts["Tokens"]
        phase = "imported" if state.done >= state.problems else "partly imported"
    if now := state.activity:
        phase = f"running on {terminal.counted(now.workers, 'worker')}"
        facts["In flight"] = terminal.counted(now.in_flight, "tree")
        facts["Speed"] = (
            f"{now.tokens_per_second:,.0f} tokens/s, "
            f"{3600 * now.problems_per_second:,.0f} problems an hour"
        )
        facts["ETA"] = (
            "not yet known" if now.eta_seconds is None else terminal.span(now.eta_seconds)
        )
        if now.front_end_load is not None:
            facts["Front end"] = f"{now.front_end_load:.0%} of a core, on the busiest server"
        if now.bottleneck:
            facts["Waiting for"] = ", ".join(
                f"{tool} {part:.0%}" for tool, part in now.waits.items()
            )
            facts["Bottleneck"] = f"{now.bottleneck} ({_REMEDIES[now.bottleneck]})"
    terminal.show_run(state.round, state.run, state.kind, facts, f": {phase}")
