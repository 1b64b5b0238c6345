"""Rounds of self-evolution with a real policy of about a million parameters.

Run again with the same folder, it resumes.
"""

import argparse
import json
import logging
import time
from dataclasses import astuple
from pathlib import Path

from benchmarks.stories import comparisons
from benchmarks.stories.setting import WARM_EPOCHS, Setting
from benchmarks.tables import print_table
from stepmine.cli.terminal import percent

Series = dict[str, list[tuple[int, float, float, float]]]
"""For each measure: a round, its share, and the ends of its interval."""

COMPARISONS = {
    "recipes": comparisons.recipes,
    "guidance": comparisons.guidance,
    "data": comparisons.data_sources,
}
_MEASURES = ("Coverage", "Held-out pass@1", "PPM on held-out pairs", "PPM on true pairs")
_STYLES = (("#1f62a8", "o-"), ("#c8641b", "s--"), ("#2b8a6e", "^:"))


def evolve(setting: Setting, rounds: int) -> tuple[Path, Series]:
    workspace, result = setting.evolve(rounds)
    series: Series = {name: [] for name in _MEASURES}
    series["Held-out pass@1"].append((0, *astuple(result.start)))
    rows = [["start", "", "", "", percent(*astuple(result.start)), *[""] * 5]]
    for each in result.rounds:
        true = setting.true_pair_accuracy(workspace / f"models/ppm-{each.round}")
        shares = [astuple(each.coverage), astuple(each.pass_at_1)]
        shares += [(found.accuracy, found.low, found.high) for found in (each.pairs, true)]
        for points, share in zip(series.values(), shares, strict=True):
            points.append((each.round, *share))
        sound, examples = setting.sound_rows(workspace / f"exports/round={each.round}/sft")
        search = [each.round, each.guided_by or "answers", f"{each.generated_tokens:,}"]
        rest = [f"{each.pairs.length_accuracy:.1%}", len(each.tries), f"{sound} of {examples}"]
        rows.append([*search, *(percent(*share) for share in shares), *rest])
    rest = ["Length on held-out pairs", "PPM tries", "Sound sft rows"]
    print_table(["Round", "Guided by", "Tokens", *series, *rest], rows)
    (setting.folder / "series.json").write_text(json.dumps(series))
    return workspace, series


def plot(seeds: dict[int, Series], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, len(_MEASURES), figsize=(11, 3), sharex=True, sharey=True)
    for axes, name in zip(panels, _MEASURES, strict=True):
        for index, (seed, series) in enumerate(seeds.items()):
            colour, style = _STYLES[index % len(_STYLES)]
            rounds, value, low, high = zip(*series[name], strict=True)
            axes.fill_between(rounds, low, high, color=colour, alpha=0.15, linewidth=0)
            axes.plot(rounds, value, style, color=colour, markersize=4, label=f"Seed {seed}")
        axes.set_title(name, loc="left", fontsize=11)
        axes.set(ylim=(0, 1.02), xticks=range(5), xticklabels=["start", 1, 2, 3, 4])
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.grid(axis="y", color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(loc="lower right", frameon=False)
    figure.supxlabel("Round. Bands are 95% intervals.", fontsize=9, color="#555555")
    figure.tight_layout()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/evolution"))
    parser.add_argument("--seed", type=int, nargs="+", default=[2026])
    parser.add_argument("--rounds", type=int, choices=range(1, 5), default=4)
    parser.add_argument("--warm-epochs", type=int, default=WARM_EPOCHS)
    parser.add_argument("--compare", nargs="*", choices=COMPARISONS, default=list(COMPARISONS))
    parser.add_argument("--plot", type=Path, help="by default, evolution.png in the folder")
    args = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("stepmine").setLevel(logging.INFO)

    seeds = {}
    for seed in args.seed:
        started = time.monotonic()
        setting = Setting.prepare(args.folder.absolute(), seed, args.warm_epochs)
        evolved, seeds[seed] = evolve(setting, args.rounds)
        minutes = (time.monotonic() - started) / 60
        print(f"Seed {seed}: warm start and {args.rounds} rounds in {minutes:.0f} minutes.\n")
        plot(seeds, args.plot or args.folder / "evolution.png")
        for name in args.compare:
            COMPARISONS[name](setting, evolved)


if __name__ == "__main__":
    main()
