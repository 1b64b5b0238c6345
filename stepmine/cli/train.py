"""`stepmine train` and `stepmine convert-reward`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from stepmine.cli import terminal
from stepmine.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from stepmine.schemas.errors import UsageError


def command(
    kind: Annotated[Literal["policy", "reward", "prober"], typer.Argument(help="What to train.")],
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    objective: Annotated[
        Literal["ppm", "prm", "orm", "q"] | None,
        typer.Option(help="What a reward model learns.", show_default="ppm"),
    ] = None,
    round: Annotated[
        int | None, typer.Option(min=1, help="Take examples up to it.", show_default="the last")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="The model to start from.", show_default="for reward, the round's policy"
        ),
    ] = None,
    data: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A `trl` export to train on instead, or a PRM800K file."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A new folder.", show_default="WORKSPACE/models/NAME"),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: lora_rank=16."),
    ] = None,
) -> None:
    """Fine-tune the policy, or train a reward model or a prober. Run it again to resume."""
    from stepmine.jobs.train import train
    from stepmine.training.metrics import PairAccuracy, RocAuc

    if objective and kind != "reward":
        raise UsageError("--objective is for `stepmine train reward`.")
    trained = train(
        kind,
        workspace=workspace,
        round=round,
        model=model,
        data=data,
        out=out,
        overrides=[*(overrides or ()), *[f"objective={objective}"] * bool(objective)],
    )
    if kind == "prober":
        _show_prober(trained.folder, trained.record)
        return
    record, found = trained.record, trained.record["validation"]
    too_long = sum(record["too_long"].values())
    facts = {
        "From": record["base"]["model"],
        "Examples": ", ".join(f"{n:,} {split}" for split, n in record["examples"].items()),
        "Too long": f"{too_long:,}, left out" if too_long else "",
        "Steps": f"{record['steps']:,}",
    }
    pairs = PairAccuracy(**found) if "accuracy" in found else None
    if pairs:
        facts["Pairs right"] = terminal.percent(pairs.accuracy, pairs.low, pairs.high)
        facts["By length alone"] = f"{pairs.length_accuracy:.1%}"
    else:
        facts["Validation"] = f"loss {found['loss']:.4f}" if found else "none: no problem held out"
    told = RocAuc(**{k: v for k, v in found.items() if k != "loss"}) if "auc" in found else None
    if told:
        facts["AUC"] = terminal.auc(told.auc, told.low, told.high)
    terminal.show_facts(trained.folder, facts)
    if (judged := pairs or told) and not judged.beats_chance:
        terminal.out.print(
            "\nThis model is not shown to beat chance, so a round that names it stays "
            "terminal-guided. Train on more examples."
        )


def _show_prober(folder: str, record: Mapping[str, Any]) -> None:
    found, tap, drafts = record["validation"], record["tap"], record["examples"]
    run = record["settings"]["run"]
    accuracy = ", ".join(f"{share:.1%} {mode}" for mode, share in found["accuracy"].items())
    facts = {
        "Reads": f"layers {', '.join(map(str, tap['layers']))} of {tap['model']}",
        "Drafts": f"{drafts['drafts']:,} from {run}, {drafts['correct']:,} correct",
        "AUC": terminal.auc(found["auc"], found["low"], found["high"]),
        "Retrieves": f"for {found['retrieval_rate']:.1%}, at a gain over {record['threshold']:.3g}",
        "Accuracy": accuracy,
    }
    terminal.show_facts(folder, facts)
    if found["low"] <= 0.5:
        terminal.out.print("\nThis prober is not shown to beat chance. Draft more problems.")


def convert_command(
    model: Annotated[str, typer.Argument(help="A folder or Hub model with a value_head.bin.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Make a reward checkpoint of microsoft/rStar into one that vLLM serves."""
    from stepmine.jobs.convert_reward import convert_reward

    convert_reward(model, out=out)
    terminal.out.print(terminal.plain(f"Wrote {out}. Serve it with `--runner pooling`."))
