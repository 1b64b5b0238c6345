"""The grader against math-verify: time on real golds and their near misses, and accuracy.

    python -m benchmarks.grading PROBLEM_FILE... [--cases FILE] [--sample N]

The files are imported, and each distinct gold is graded against itself and against near misses: a
number plus one, times 100 and negated; anything else with one digit changed. No pair
occurs twice, so no verdict comes from a cache. Both graders are warmed up first, and CPU time
includes the grader's processes.
"""

import argparse
import asyncio
import json
import logging
import random
import re
import tempfile
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path

import math_verify
import psutil

import stepmine
from stepmine.tasks.math import gold_fault, open_grader

NUMBER = re.compile(r"-?(\d+|\d{1,3}(,\d{3})+)?(\.\d+)?(?<=\d)")
FRACTION = re.compile(r"(-?)\\[dt]?frac\{(\d+)\}\{(\d+)\}")
FIRST_NUMBERS_LAST_DIGIT = re.compile(r"(?<!_)(?<!_\{)\d(?!\d)")
AT_ONCE = 256


def imported_golds(files):
    with tempfile.TemporaryDirectory() as workspace:
        stepmine.import_problems(files, workspace=workspace)
        query = "SELECT answer FROM problems WHERE len(answers) = 1 ORDER BY problem_id"
        return stepmine.sql(query, workspace=workspace)["answer"].to_pylist()


def near_misses(gold):
    if NUMBER.fullmatch(gold):
        value = Decimal(gold.replace(",", ""))
        return [f"{miss:f}" for miss in (value + 1, value * 100, -value) if miss != value]
    if match := FRACTION.fullmatch(gold.strip("$")):
        top, bottom = int(match[1] + match[2]), int(match[3])
        return [rf"\frac{{{miss}}}{{{bottom}}}" for miss in (top + bottom, top * 100, -top)]
    changed = FIRST_NUMBERS_LAST_DIGIT.sub(lambda d: str(abs(int(d[0]) - 1)), gold, count=1)
    return [changed] if changed != gold else []


def cpu_seconds():
    processes = [psutil.Process(), *psutil.Process().children()]
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in processes[1:])


async def run_stepmine(pairs):
    async with open_grader() as grader:
        await asyncio.gather(*(grader.grade(["x/2"], f"{n}*x") for n in range(9)))
        wall, cpu = time.perf_counter(), cpu_seconds()
        verdicts = []
        for start in range(0, len(pairs), AT_ONCE):
            batch = pairs[start : start + AT_ONCE]
            verdicts += await asyncio.gather(*(grader.grade([g], p) for g, p, _ in batch))
        return verdicts, time.perf_counter() - wall, cpu_seconds() - cpu


def run_math_verify(pairs):
    def parse(text):
        return math_verify.parse("\\boxed{" + re.sub(r"(?<!\\)\$", "", text) + "}")

    math_verify.verify(parse(r"\frac{x}{2}"), parse(r"\sqrt{3}x"))
    wall, cpu = time.perf_counter(), cpu_seconds()
    verdicts = [
        "correct" if math_verify.verify(parse(gold), parse(predicted)) else "wrong"
        for gold, predicted, _ in pairs
    ]
    return verdicts, time.perf_counter() - wall, cpu_seconds() - cpu


def report(title, pairs, *, baseline=True):
    print(f"\n{title}: {len(pairs):,} pairs")
    runs = {"stepmine": asyncio.run(run_stepmine(pairs))}
    if baseline:
        runs["math-verify"] = run_math_verify(pairs)
    for name, (verdicts, wall, cpu) in runs.items():
        seen = Counter((same, v) for (_, _, same), v in zip(pairs, verdicts, strict=True))
        right = seen[True, "correct"] + seen[False, "wrong"] + seen[False, "no_answer"]
        print(
            f"  {name:<12} {wall:7.2f} s {cpu:7.2f} CPU-s   right {right:,}, "
            f"false accepts {seen[False, 'correct']}, false rejects {seen[True, 'wrong']}, "
            f"no label {len(pairs) - right - seen[False, 'correct'] - seen[True, 'wrong']}"
        )
    if baseline:
        (_, wall, cpu), (_, their_wall, their_cpu) = runs.values()
        print(f"  {their_wall / wall:.0f}x as fast, {their_cpu / cpu:.0f}x by CPU time")
    for (gold, predicted, same), verdict in zip(pairs, runs["stepmine"][0], strict=True):
        if not baseline and verdict != ("correct" if same else "wrong"):
            print(f"    {verdict}: {predicted!r} against {gold!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("files", nargs="+")
    parser.add_argument("--cases", type=Path, help="JSON Lines: gold, predicted, equivalent")
    parser.add_argument("--sample", type=int, default=3000, help="pairs that math-verify gets")
    args = parser.parse_args()
    logging.disable(logging.ERROR)

    golds = imported_golds(args.files)
    start = time.process_time()
    faults = sum(gold_fault(gold) is not None for gold in golds)
    each = (time.process_time() - start) / len(golds) * 1e6
    print(f"gold_fault: {each:.0f} µs a gold over {len(golds):,} golds, {faults} faults")

    pairs = [
        (gold, predicted, predicted is gold)
        for gold in dict.fromkeys(golds)
        for predicted in (gold, *near_misses(gold))
    ]
    report("Every distinct gold", pairs, baseline=False)
    random.Random(0).shuffle(pairs)
    report("A sample of those", pairs[: args.sample])
    parsed = [pair for pair in pairs if not NUMBER.fullmatch(pair[0])]
    report("A sample without plain numbers", parsed[: args.sample // 3])
    if args.cases:
        cases = map(json.loads, args.cases.read_text(encoding="utf-8").splitlines())
        report("Labelled cases", [(c["gold"], c["predicted"], c["equivalent"]) for c in cases])


if __name__ == "__main__":
    main()
