"""Requests and generated tokens per solved problem with a real model, under each search."""

import argparse
import tempfile
from dataclasses import astuple
from itertools import combinations
from unittest.mock import patch

import numpy as np

import stepmine
from benchmarks.tables import print_table
from stepmine import Expander
from stepmine.runs.paired import paired_rate, paired_share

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


def compare(before: list[tuple[int, int]], after: list[tuple[int, int]]) -> str:
    tokens, solved = np.array([after, before], float).transpose(2, 0, 1)
    saving = astuple(paired_rate("", tokens, solved).change)
    gain = astuple(paired_share("", solved[1], solved[0]).change.scaled(len(before)))
    fewer = "{:.2f} times fewer tokens ({:.2f} to {:.2f})".format(*saving)
    return "{}, and {:+.0f} solved ({:+.0f} to {:+.0f}).".format(fewer, *gain)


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
