"""Generated tokens per solved problem with a real model, under `paper` and under `adaptive`."""

import argparse
import random
import tempfile
from pathlib import Path

import stepmine
from benchmarks.tables import print_table

_RESAMPLES = 10_000
_PER_PROBLEM = """
SELECT generated_tokens, (correct_leaves > 0)::INT FROM outcomes
WHERE status = 'done' ORDER BY problem_id
"""


def cost(results: list[tuple[int, int]]) -> float:
    tokens, solved = map(sum, zip(*results, strict=True))
    return tokens / max(solved, 1)


def interval(values: list[float]) -> tuple[float, float]:
    values = sorted(values)
    return values[len(values) // 40], values[-1 - len(values) // 40]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a problem file, such as MAWPS")
    parser.add_argument("--problems", type=int, default=30)
    parser.add_argument("--set", action="append", default=[], help="override a key of `demo`")
    parser.add_argument("--keep", type=Path, help="keep the workspaces here; a later run resumes")
    args = parser.parse_args()

    results, rows = {}, []
    budget = ["search.rollouts=8", "search.candidates=5", f"run.limit={args.problems}"]
    with tempfile.TemporaryDirectory() as scratch:
        for strategy in ("paper", "adaptive"):
            workspace = (args.keep or Path(scratch)) / strategy
            overrides = [*budget, *args.set, f"search.strategy={strategy}"]
            summary = stepmine.generate(
                "demo", workspace=workspace, problems=args.file, overrides=overrides
            )
            if summary.failed:
                raise SystemExit(f"{summary.failed} problems failed under {strategy}.")
            with stepmine.connect(workspace=workspace) as connection:
                results[strategy] = connection.sql(_PER_PROBLEM).fetchall()
                sft, ppm = connection.sql(
                    "SELECT (SELECT count(*) FROM sft), (SELECT count(*) FROM ppm)"
                ).fetchall()[0]
            solved = f"{summary.solved} of {summary.done}"
            tokens = f"{summary.generated_tokens:,}"
            rows.append([strategy, solved, tokens, f"{cost(results[strategy]):,.0f}", sft, ppm])
    print_table(["Search", "Solved", "Tokens", "Tokens a solved problem", "`sft`", "`ppm`"], rows)

    # Both strategies saw the same problems, so they are resampled in pairs.
    paired, rng = list(zip(results["paper"], results["adaptive"], strict=True)), random.Random(0)
    draws = [paired] + [rng.choices(paired, k=len(paired)) for _ in range(_RESAMPLES)]
    ratios = [cost([p for p, _ in draw]) / cost([a for _, a in draw]) for draw in draws]
    gains = [sum(a[1] - p[1] for p, a in draw) for draw in draws]
    print("Fewer tokens: {:.1f}x (95%: {:.1f} to {:.1f})".format(ratios[0], *interval(ratios[1:])))
    print("More solved: {:+d} (95%: {:+d} to {:+d})".format(gains[0], *interval(gains[1:])))


if __name__ == "__main__":
    main()
