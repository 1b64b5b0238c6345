"""Requests and generated tokens per solved problem with a real model, under each search."""

import argparse
import random
import tempfile
from itertools import combinations
from unittest.mock import patch

import stepmine
from benchmarks.tables import print_table
from stepmine import Expander

_RESAMPLES = 10_000
_SEARCHES = {
    "paper": ["search.strategy=paper"],
    "no-prefetch": ["search.prefetch=false"],
    "adaptive": ["search.prefetch=true"],
}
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


def compare(before: list[tuple[int, int]], after: list[tuple[int, int]]) -> str:
    """Both saw the same problems, so they are resampled in pairs."""
    paired, rng = list(zip(before, after, strict=True)), random.Random(0)
    draws = [paired] + [rng.choices(paired, k=len(paired)) for _ in range(_RESAMPLES)]
    ratios = [cost([b for b, _ in draw]) / cost([a for _, a in draw]) for draw in draws]
    gains = [sum(a[1] - b[1] for b, a in draw) for draw in draws]
    fewer = "{:.2f} times fewer tokens ({:.2f} to {:.2f})".format(ratios[0], *interval(ratios[1:]))
    return "{}, and {:+d} solved ({:+d} to {:+d}).".format(fewer, gains[0], *interval(gains[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a problem file, such as MAWPS")
    parser.add_argument("--problems", type=int, default=30)
    parser.add_argument("--set", action="append", default=[], help="override a key of `demo`")
    parser.add_argument("--search", nargs="+", choices=_SEARCHES, default=list(_SEARCHES))
    args = parser.parse_args()

    results, rows = {}, []
    budget = ["search.rollouts=8", "search.candidates=5", f"run.limit={args.problems}"]
    for name in args.search:
        with (
            tempfile.TemporaryDirectory() as workspace,
            patch.object(Expander, "_send", autospec=True, side_effect=Expander._send) as requests,
        ):
            overrides = [*budget, *args.set, *_SEARCHES[name]]
            summary = stepmine.generate(
                "demo", workspace=workspace, problems=args.file, overrides=overrides
            )
            if summary.failed:
                raise SystemExit(f"{summary.failed} problems failed under {name}.")
            with stepmine.connect(workspace=workspace) as connection:
                results[name] = connection.sql(_PER_PROBLEM).fetchall()
                sft, ppm = connection.sql(
                    "SELECT (SELECT count(*) FROM sft), (SELECT count(*) FROM ppm)"
                ).fetchall()[0]
        counts = (requests.call_count, summary.generated_tokens, cost(results[name]), sft, ppm)
        rows.append([name, f"{summary.solved} of {summary.done}", *(f"{n:,.0f}" for n in counts)])
    header = ["Search", "Solved", "Requests", "Tokens", "Tokens a solved problem", "`sft`", "`ppm`"]
    print_table(header, rows)
    for one, other in combinations(results, 2):
        print(f"{other} against {one}: {compare(results[one], results[other])}")


if __name__ == "__main__":
    main()
