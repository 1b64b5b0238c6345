"""Mutual reasoning against its baselines, with real models on word problems.

Run again with the same folder, it resumes.
"""

import argparse
from dataclasses import astuple
from pathlib import Path

import stepmine
from benchmarks.tables import print_table
from stepmine.cli.terminal import percent

SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct".format
MUTUAL = {"rollouts": 6, "max_depth": 3, "votes": 3}
# Who wins a problem of the two, for a paired comparison with self-consistency.
_PAIRED = """
SELECT count(*) FILTER (a.verdict = 'correct' AND b.verdict <> 'correct'),
    count(*) FILTER (a.verdict <> 'correct' AND b.verdict = 'correct')
FROM choices a JOIN choices b USING (problem_id)
WHERE a.run = $run AND a.selector = $selector AND b.run = $baseline AND b.selector = 'vote'
"""
_LABELS = """
SELECT count(*), count(*) FILTER (verdict = 'correct') FROM choices
WHERE run = $run AND selector = 'mutual' AND agreed AND confidence >= 0.5
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", help="Such as MAWPS or SVAMP.")
    parser.add_argument("--folder", type=Path, default=Path("runs/mutual"))
    parser.add_argument("--limit", type=int, default=30)
    parser.add_argument("--policy", default=SMOL("360M"))
    parser.add_argument("--discriminator", default=SMOL("1.7B"))
    args = parser.parse_args()

    stepmine.import_problems(args.problems, workspace=args.folder, role="eval")
    model = {"max_step_tokens": 96, "cache_mb": 3072}
    job = {
        "policy": model | {"model": args.policy, "temperature": 0.8},
        "discriminator": model | {"model": args.discriminator},
        "search": {"max_depth": 5},
        "evaluate": {"style": "prose", "samples": 16},
        "mutual": MUTUAL,
        "run": {"limit": args.limit, "commit_seconds": 30},
    }

    def run(method: str, **changes: object):
        changes["evaluate.method"] = method
        return stepmine.evaluate(job, workspace=args.folder, overrides=changes)

    mutual, votes, greedy = run("mutual"), run("self_consistency"), run("greedy")
    second = run("greedy", **{"policy.model": args.discriminator})
    arms = [
        ("Greedy", greedy, "greedy"),
        ("Self-consistency", votes, "vote"),
        ("Generator alone, by vote", mutual, "vote"),
        ("Generator alone, by final score", mutual, "generator"),
        ("Mutual reasoning", mutual, "mutual"),
        ("The discriminator, greedy", second, "greedy"),
        ("Any of the samples", votes, "pass"),
        ("Any of the generator's solutions", mutual, "pass"),
    ]
    rows = []
    with stepmine.connect(workspace=args.folder) as connection:
        for name, made, selector in arms:
            own = (f for f in made.figures if f.selector == selector and not f.problem_set)
            figure = max(own, key=lambda f: f.n)
            names = {"run": made.run, "selector": selector, "baseline": votes.run}
            won, lost = connection.sql(_PAIRED, params=names).fetchall()[0]
            paired = f"+{won} −{lost}" if won or lost else ""
            share = percent(*astuple(figure.accuracy))
            rows.append([name, figure.n, f"{figure.generated_tokens:,.0f}", share, paired])
        labelled, right = connection.sql(_LABELS, params={"run": mutual.run}).fetchall()[0]
    print_table(["Method", "N", "Tokens a problem", "Accuracy", "Against self-consistency"], rows)
    print(f"Consensus would label {labelled} of {mutual.done} problems, {right} rightly.")


if __name__ == "__main__":
    main()
