"""The grader and math-verify on answers that real models wrote and others labelled.

    python -m benchmarks.grading_recorded hardverify.jsonl qwen_math_cot.jsonl [--show]

HardVerify-Math has a right and a wrong answer for each gold. Qwen's file has whole solutions, with
the verdicts of Qwen's own grader.
"""

import argparse
import io
import json
import logging
import tempfile
from collections import Counter
from pathlib import Path

import stepmine
from benchmarks.grading import run_math_verify
from benchmarks.tables import print_table
from stepmine.formats.boxed import last_boxed


def hardverify(row):
    for column, label in (("fn_output", True), ("tn_output", False)):
        yield row["id"], row["ground_truth"], row[column], label


def qwen(row):
    for solution, label in zip(row["code"], row["score"], strict=True):
        yield row["idx"], row["gt"], last_boxed(solution) or "", label


def verdicts(cases):
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(case) + "\n" for case in cases)
        file.flush()
        stepmine.grade(file.name, out=(graded := io.StringIO()))
    return [json.loads(line)["verdict"] for line in graded.getvalue().splitlines()]


def report(file, read, show):
    cases = [
        {"id": id, "gold": gold, "predicted": said, "label": label, "question": row["question"]}
        for row in map(json.loads, file.read_text("utf-8").splitlines())
        for id, gold, said, label in read(row)
    ]
    ours = verdicts(cases)
    theirs, *_ = run_math_verify([(c["gold"], c["predicted"], None) for c in cases])
    rows = []
    for name, found in (("stepmine", ours), ("math-verify", theirs)):
        for label in (True, False):
            seen = Counter(v for c, v in zip(cases, found, strict=True) if c["label"] == label)
            counts = [seen.total(), seen["correct"], seen["wrong"]]
            rows.append([name, "right" if label else "wrong", *counts, counts[0] - sum(counts[1:])])
    print(file.name)
    print_table(["Grader", "Labelled", "Answers", "`correct`", "`wrong`", "No label"], rows)
    for case, verdict in zip(cases, ours, strict=True):
        if show and verdict == ("wrong" if case["label"] else "correct"):
            print(f"{case['id']}: {case['predicted']!r} is {verdict} against {case['gold']!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("hardverify", type=Path)
    parser.add_argument("qwen", type=Path)
    parser.add_argument("--show", action="store_true", help="list verdicts against the label")
    args = parser.parse_args()
    logging.disable(logging.ERROR)
    report(args.hardverify, hardverify, args.show)
    report(args.qwen, qwen, args.show)


if __name__ == "__main__":
    main()
