"""`stepmine evaluate`."""

import json
from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.generate import import_first, show_next, this_run
from stepmine.cli.options import (
    DEFAULT_WORKSPACE,
    BeamOptions,
    JobArgument,
    NameOption,
    Overrides,
    WorkspaceOption,
    workspace_flag,
)
from stepmine.cli.progress import progress_bar

if TYPE_CHECKING:
    from stepmine.jobs.evaluate import Evaluation, Figure

_METHODS = "greedy, pass_at_k, self_consistency, best_of_n, weighted_vote, beam, mcts or mutual."


def command(
    job: JobArgument,
    beam_options: BeamOptions = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    method: Annotated[str | None, typer.Option(help=_METHODS, show_default="the job's")] = None,
    name: NameOption = None,
    problems: Annotated[
        str | None, typer.Option(metavar="FILE", help="Import this file first, for evaluation.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Answer held-out problems without their golds, then grade. Run it again to resume."""
    import stepmine

    flags = {"evaluate.method": method and method.replace("-", "_"), "evaluate.name": name}
    given = [f"{key}={json.dumps(value)}" for key, value in flags.items() if value is not None]
    spec = stepmine.load_job(job, [*(overrides or ()), *given])
    if problems:
        import_first(problems, workspace, spec.task.name, spec.evaluate.role)
    with progress_bar("Evaluating", "with a correct solution") as on_progress:
        evaluation = stepmine.evaluate(
            spec, workspace=workspace, beam_options=beam_options or (), on_progress=on_progress
        )
    _show(evaluation)
    where = workspace_flag(workspace)
    steps = [f'sql{where} "SELECT run, accuracy, low, high FROM evaluations"', f"report{where}"]
    if spec.evaluate.recipe and evaluation.result and evaluation.result.selector == "mutual":
        steps.insert(0, f"export audited_golds{where} --format jsonl --out audit")
    show_next(steps, workspace, has_failures=bool(evaluation.failed))
    if evaluation.this_call.failed:
        raise typer.Exit(1)


def _show(evaluation: "Evaluation") -> None:
    own = evaluation.result
    facts = {
        "Accuracy": f"{_percent(own)}, by {_name(own.selector)}" if own else "",
        "Over seeds": f"standard deviation {100 * own.seed_sd:.1f} points"
        if own and own.seed_sd is not None
        else "",
        "Problems": f"{evaluation.done:,}",
        "Failed": f"{evaluation.failed:,}, left out" if evaluation.failed else "",
        "Dropped": terminal.drops(
            evaluation.steps, evaluation.dropped_steps, evaluation.drop_cause
        ),
        "Tokens": f"{own.generated_tokens:,.0f} generated for each problem" if own else "",
        "Retrievals": f"{evaluation.retrievals:,}" if evaluation.retrievals else "",
        "This run": this_run(evaluation.this_call, evaluation.seconds),
    }
    terminal.show_facts(evaluation.run, facts)
    if own is None:
        return
    whole = {(f.selector, f.n): f for f in evaluation.figures if f.problem_set is None}
    if len(at_budget := [f for f in whole.values() if f.n == own.n]) > 1:
        rows = ([_name(f.selector), _percent(f)] for f in at_budget)
        terminal.show_table(["Selector", f"At N = {own.n}"], rows)
    if len(budgets := sorted({n for _, n in whole})) > 1:
        shown = dict.fromkeys([own.selector, "vote", "pass"])
        names = [name for name in shown if (name, own.n) in whole]
        rows = (
            [f"{n:,}", f"{whole['pass', n].generated_tokens:,.0f}"]
            + [f"{whole[name, n].accuracy.value:.1%}" for name in names]
            for n in budgets
        )
        terminal.show_table(["N", "Tokens", *map(_name, names)], rows)
    sets = [
        [f.problem_set, f"{f.problems:,}", _percent(f)]
        for f in evaluation.figures
        if f.problem_set is not None and (f.selector, f.n) == (own.selector, own.n)
    ]
    if len(sets) > 1:
        terminal.show_table(["Problem set", "Problems", own.selector], sets)


def _name(selector: str) -> str:
    return "pass@N" if selector == "pass" else selector


def _percent(figure: "Figure") -> str:
    return terminal.percent(*astuple(figure.accuracy))
