"""Probing-RAG with a real model, on reading questions mixed with word problems.

Run again with the same folder, it resumes.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np

import stepmine
from benchmarks.tables import print_table
from stepmine.cli.terminal import auc, percent
from stepmine.training.metrics import roc_auc, wilson

_RESULTS = """
SELECT problem_id, problem_set, c.verdict = 'correct' AS correct, o.generated_tokens,
    count(*) FILTER (retrieved) AS calls, any_value(r.confidence) FILTER (hop = 0) AS confidence
FROM choices c JOIN outcomes o USING (round, run, problem_id) JOIN problems USING (problem_id)
LEFT JOIN retrievals r USING (round, run, problem_id)
WHERE run = $run GROUP BY ALL ORDER BY problem_id
"""


def split(args: argparse.Namespace) -> None:
    """A third of the articles are for the test alone. The corpus has them all."""
    rng, pool = random.Random(args.seed), args.folder / "pool"
    stepmine.import_problems(args.squad, workspace=pool, name="reading")
    stepmine.import_problems(args.math, workspace=pool, name="math")
    query = """SELECT question, answers, problem_set, metadata ->> 'title' AS title FROM problems
        WHERE gold_conflict IS NULL ORDER BY problem_id"""
    rows = stepmine.sql(query, workspace=pool).to_pylist()
    rng.shuffle(rows)
    titles = sorted({row["title"] for row in rows} - {None})
    unseen = set(rng.sample(titles, len(titles) // 3))
    reading = [row for row in rows if row["problem_set"] == "reading"]
    math = [row for row in rows if row["problem_set"] == "math"]
    print(
        f"{len(reading):,} reading questions have a short gold; {len(unseen)} articles are unseen."
    )
    parts = {
        ("reading", "eval"): [row for row in reading if row["title"] in unseen][: args.test],
        ("math", "eval"): math[: args.test],
        ("reading", "train"): [row for row in reading if row["title"] not in unseen][: args.train],
        ("math", "train"): math[args.test :][: args.train],
    }
    for (name, role), own in parts.items():
        file = args.folder / f"{name}-{role}.jsonl"
        kept = ({key: row[key] for key in ("question", "answers")} for row in own)
        file.write_text("".join(json.dumps(row) + "\n" for row in kept))
        stepmine.import_problems(file, workspace=args.folder / "workspace", name=name, role=role)


def share(values: np.ndarray) -> str:
    return percent(values.mean(), *wilson(values.mean(), len(values)))


def difference(values: np.ndarray) -> str:
    """The mean of paired differences, in points, with its normal interval."""
    mean, margin = 100 * values.mean(), 196 * values.std(ddof=1) / len(values) ** 0.5
    return f"{mean:+.1f} ({mean - margin:+.1f} to {mean + margin:+.1f})"


def report(results: dict[str, dict[str, np.ndarray]]) -> None:
    never, always, probe = (results[mode] for mode in ("never", "always", "probe"))
    # Greedy answers are fixed, so a random gate's expected result follows from the two extremes.
    rate = probe["calls"].mean()
    chance = {key: rate * always[key] + (1 - rate) * never[key] for key in ("correct", "calls")}
    arms = {**results, "random": chance}
    sets = never["problem_set"]
    parts = {"Reading": sets == "reading", "Math": sets == "math", "Whole": sets == sets}
    rows = [
        [name, *(share(arm[key][own]) for own in parts.values() for key in chance)]
        for name, arm in arms.items()
    ]
    print_table(["", *(f"{part}: {what}" for part in parts for what in ("right", "calls"))], rows)
    rows = []
    for part, own in parts.items():
        told = roc_auc(
            *(v[own] for v in (probe["problem_id"], probe["confidence"], never["correct"]))
        )
        gaps = (1.0 * probe["correct"][own] - arm["correct"][own] for arm in (always, chance))
        area = auc(told.auc, told.low, told.high) if told else "no correct draft"
        rows.append([part, int(own.sum()), area, *map(difference, gaps)])
    print_table(["Part", "Problems", "AUC", "`probe` − `always`", "`probe` − random"], rows)
    print({mode: f"{own['generated_tokens'].mean():.1f} tokens" for mode, own in results.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("squad", help="Questions and passages in SQuAD's layout, such as XQuAD.")
    parser.add_argument("math", help="Word problems, such as MAWPS.")
    parser.add_argument("--folder", type=Path, default=Path("runs/retrieval"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--train", type=int, default=200, help="Problems of each part.")
    parser.add_argument("--test", type=int, default=120)
    parser.add_argument("--seed", type=int, default=2026)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    split(args)

    workspace = args.folder / "workspace"
    job = {
        "policy": {"model": args.model, "max_step_tokens": 48, "cache_mb": 8192},
        "search": {"max_depth": 4},
        "evaluate": {"style": "prose"},
        "prose": {"solve": "facts"},
        "retrieval": {"corpus": args.squad, "passages": 1, "passage_words": 120, "limit": 1},
        "run": {"commit_seconds": 60},
    }
    print(stepmine.draft(job, workspace=workspace), flush=True)
    arms = {"never": {"retrieval.mode": "never"}, "always": {"retrieval.mode": "always"}}
    for name, foresight in (("probe", True), ("probe, no foresight", False)):
        out, settings = args.folder / f"prober-{foresight}", {"foresight": foresight}
        prober = stepmine.train("prober", workspace=workspace, out=out, overrides=settings)
        print(name, prober.record["validation"], prober.record["threshold"], flush=True)
        arms[name] = {"retrieval.mode": "probe", "retrieval.prober": prober.folder}
    results = {}
    for mode, changes in arms.items():
        made = stepmine.evaluate(job, workspace=workspace, overrides=changes)
        with stepmine.connect(workspace=workspace) as connection:
            rows = connection.sql(_RESULTS, params={"run": made.run}).to_arrow_table()
        results[mode] = {name: np.array(values) for name, values in rows.to_pydict().items()}
    report(results)


if __name__ == "__main__":
    main()
