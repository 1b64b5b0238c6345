"""Four rounds of self-evolution with a real policy of about a million parameters.

Run again with the same folder, it resumes.
"""

import argparse
import logging
import time
from dataclasses import astuple
from pathlib import Path

from benchmarks.stories import comparisons
from benchmarks.stories.setting import Setting
from benchmarks.tables import print_table
from stepmine.cli.terminal import percent

Point = tuple[float, float, float]


def evolve(setting: Setting, figure: Path) -> Path:
    workspace, result = setting.evolve(rounds=4)
    series: dict[str, dict[int, Point]] = {
        "Coverage": {each.round: astuple(each.coverage) for each in result.rounds},
        "Held-out pass@1": {0: astuple(result.start)},
        "PPM on held-out pairs": {},
        "PPM on true pairs": {},
    }
    rows = [["start", "", "", "", percent(*astuple(result.start)), "", "", ""]]
    for each in result.rounds:
        true = setting.true_pair_accuracy(workspace / f"models/ppm-{each.round}")
        series["Held-out pass@1"][each.round] = astuple(each.pass_at_1)
        for name, found in (("PPM on held-out pairs", each.pairs), ("PPM on true pairs", true)):
            series[name][each.round] = found.accuracy, found.low, found.high
        shares = [percent(*points[each.round]) for points in series.values()]
        guide, tokens = each.guided_by or "answers", f"{each.generated_tokens:,}"
        rows.append([each.round, guide, tokens, *shares, f"{each.pairs.length_accuracy:.1%}"])
    print_table(["Round", "Guided by", "Tokens", *series, "Length on held-out pairs"], rows)
    plot(series, figure)
    return workspace


def plot(series: dict[str, dict[int, Point]], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, len(series), figsize=(11, 3), sharex=True, sharey=True)
    for axes, (name, points) in zip(panels, series.items(), strict=True):
        value, low, high = zip(*points.values(), strict=True)
        axes.fill_between(list(points), low, high, color="#8fb4dc", alpha=0.4, linewidth=0)
        axes.plot(list(points), value, "o-", color="#1f62a8")
        axes.set_title(name, loc="left", fontsize=11)
        axes.set(ylim=(0, 1.02), xticks=range(5), xticklabels=["start", 1, 2, 3, 4])
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.grid(axis="y", color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Round. Bands are 95% intervals.", fontsize=9, color="#555555")
    figure.tight_layout()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("runs/evolution"))
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--plot", type=Path, default=Path("docs/evolution.png"))
    args = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("stepmine").setLevel(logging.INFO)

    started = time.monotonic()
    setting = Setting.prepare(args.folder.absolute(), args.seed)
    evolved = evolve(setting, args.plot)
    print(f"Warm start and four rounds: {(time.monotonic() - started) / 60:.0f} minutes.\n")
    comparisons.guidance(setting, evolved)
    comparisons.data_sources(setting, evolved)


if __name__ == "__main__":
    main()
