"""`stepmine audit`."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from stepmine.cli import terminal
from stepmine.cli.export import setting
from stepmine.cli.options import DEFAULT_WORKSPACE, RunOption, WorkspaceOption, workspace_flag

if TYPE_CHECKING:
    from stepmine.jobs.audit import Audit
    from stepmine.reviewing.accuracy import Accuracy, Share
    from stepmine.reviewing.comparison import Comparison
    from stepmine.reviewing.soundness import Soundness

_HEADINGS = ("Method", "Faulty", "Clean", "F1")
_TOKENS = ("Tokens written", "Tokens read")


def command(
    run: RunOption,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    recipe: Annotated[
        str | None,
        typer.Option("--recipe", metavar="RECIPE", help="Sample its rows.", show_default="sft"),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter of the recipe: keep=4."),
    ] = None,
    size: Annotated[
        int | None, typer.Option("--sample", help="How many rows.", show_default="100")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Another gives another sample.", show_default="0")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option("--out", "-o", metavar="FILE", help="The sample, as .csv or .jsonl."),
    ] = None,
    reviewers: Annotated[
        list[str] | None,
        typer.Option("--reviewer", metavar="NAME", help="Only this reviewer, or run of review."),
    ] = None,
    round: Annotated[
        int | None, typer.Option("--round", min=1, help="If several have such a run.")
    ] = None,
) -> None:
    """Measure a run's labels: against given first errors, or by a random sample to be reviewed."""
    from stepmine.jobs.audit import audit

    result = audit(
        run=run,
        workspace=workspace,
        round=round,
        recipe=recipe,
        parameters=dict(map(setting, settings or ())),
        size=size,
        seed=seed,
        out=out,
        reviewers=reviewers or (),
    )
    show(result, workspace)


def show(audit: "Audit", workspace: str) -> None:
    if audit.comparison:
        _show_comparison(audit.run, audit.comparison)
    for sample in audit.samples:
        _show_sample(audit.run, sample)
    if audit.written:
        where = workspace_flag(workspace)
        terminal.out.print(
            terminal.plain(
                f"\nWrote {terminal.counted(audit.solutions, 'solution')} to {audit.written}. "
                "Under first_wrong_step, give each one's first wrong step by its number, or none. "
                f"Then:\n  stepmine review{where} --file {shlex.quote(audit.written)}"
                f"\n  stepmine audit{where} --run {shlex.quote(audit.run)}"
            )
        )


def _show_comparison(run: str, found: "Comparison") -> None:
    clean = found.compared - found.faulty
    left = found.given - found.compared
    facts = {
        "Solutions": f"{found.compared:,}: {found.faulty:,} faulty and {clean:,} clean",
        "Left out": f"{left:,} that some method has not looked at" if left else "",
    }
    terminal.show_facts(f"First errors in {run}, against the given ones", facts)
    rows = [[*_shares(each), f"{each.unknown:,}", *_tokens(each)] for each in found.methods]
    terminal.show_table([*_HEADINGS, "Unknown", *_TOKENS], rows)
    if found.agreements:
        terminal.out.print("\nOnly where both agree, with the baseline on the same solutions:")
        rows = [
            [*_shares(each), terminal.share(each.solutions, found.compared), *_tokens(each)]
            for agreement in found.agreements
            for each in (agreement.both, agreement.baseline)
        ]
        terminal.show_table([*_HEADINGS, "Covered", *_TOKENS], rows)
    terminal.out.print(
        "\nAccuracy with 95% intervals; an unknown is a miss. The baseline blames the middle step "
        "of a solution with a wrong answer."
    )
    if len(found.methods) == 1:
        terminal.out.print("To compare with it, run `stepmine label` and `stepmine review`.")


def _shares(each: "Accuracy") -> list[str]:
    return [each.method, *map(_percent, (each.on_faulty, each.on_clean, each.f1))]


def _tokens(each: "Accuracy") -> list[str]:
    return ["n/a" if n is None else f"{n:,}" for n in (each.generated_tokens, each.prompt_tokens)]


def _percent(share: "Share | None") -> str:
    return terminal.percent(share.value, share.low, share.high) if share else "n/a"


def _show_sample(run: str, sample: "Soundness") -> None:
    from stepmine.reviewing.soundness import RIGHT_CALLED_WRONG, SOUND, WRONG_CALLED_RIGHT

    size, sound, waiting = len(sample.rows), sample.count(SOUND), sample.count(None)
    facts = {
        "Parameters": " ".join(f"{k}={json.dumps(v)}" for k, v in sample.parameters.items()),
        "Drawn": f"{size:,} of {terminal.counted(sample.population, 'row')}, seed {sample.seed}",
    }
    if sample.sound:
        facts["Sound"] = f"{sound:,} of {size - waiting:,}: {_percent(sample.sound)}"
        facts["A wrong step is called right"] = f"{sample.count(WRONG_CALLED_RIGHT):,}"
        facts["A right step is called wrong"] = f"{sample.count(RIGHT_CALLED_WRONG):,}"
    if waiting:
        span = f". With them, {sound / size:.0%} to {(sound + waiting) / size:.0%} are sound"
        facts["No answer yet"] = f"{waiting:,}{span if sample.sound else ''}"
    terminal.show_facts(f"A random sample of {sample.recipe} in {run}", facts)
