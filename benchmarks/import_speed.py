"""Time and peak memory of `import` on a NuminaMath-shaped file, at full size and at a tenth.

    python -m benchmarks.import_speed PROBLEM_FILE... [--decontaminate FILE] [--format parquet]

Rows are the given problems with new numbers in both question and gold, so that few repeat. The gold
is boxed at the end of a solution of about 1,100 characters.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.problems.candidates import open_problem_file
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.sources import find_sources
from stepmine.tasks.math.task import Math

_IMPORT = """
import sys, stepmine
report = stepmine.import_problems(sys.argv[1], workspace=sys.argv[2], decontaminate=sys.argv[3:])
print(report.added, report.files[0].present, report.rejected)
"""


def read_templates(files: list[str]) -> list[tuple[str, str]]:
    templates = []
    for source in find_sources(files):
        with open_problem_file(source, ReadOptions(Math())) as file:
            templates += [
                (row.question, row.answers[0]) for row in file if row.question and row.answers
            ]
    return templates


def make_rows(templates: list[tuple[str, str]], count: int) -> Iterator[dict[str, str]]:
    rng = random.Random(0)
    prose = " ".join(question for question, _ in templates).replace("\\boxed", "")
    number = re.compile(r"\d+")
    for index in range(count):
        question, gold = rng.choice(templates)
        gold = number.sub(str(rng.randrange(1, 1000)), gold, count=1)
        start = rng.randrange(max(1, len(prose) - 1100))
        yield {
            "source": rng.choice(["cn_k12", "olympiads", "synthetic_math"]),
            "problem": number.sub(str(index), question, count=1) + f" Part {index}.",
            "solution": f"{prose[start : start + 1100]}\nSo we get $\\boxed{{{gold}}}$.",
        }


def write(path: Path, rows: Iterator[dict[str, str]]) -> None:
    if path.suffix == ".jsonl":
        with path.open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        return
    schema = pa.schema([(name, pa.string()) for name in ("source", "problem", "solution")])
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(rows, 10_000)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def measure(*arguments: str | Path) -> str:
    """Import in a fresh process, and give the outcome as table cells."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _IMPORT, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit("The import failed.")
        counts = " | ".join(f"{int(count):,}" for count in child.communicate()[0].split())
    cpu = usage.ru_utime + usage.ru_stime
    return f"{counts} | {seconds:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--rows", type=int, nargs="+", default=[74_700, 747_000])
    parser.add_argument("--format", choices=["jsonl", "parquet"], default="jsonl")
    parser.add_argument("--decontaminate", action="append", default=[])
    parser.add_argument("--again", action="store_true", help="also time importing it a second time")
    args = parser.parse_args()
    templates = read_templates(args.files)
    print("| Rows | File MB | Added | Already in | Rejected | Seconds | CPU seconds | Peak MB |")
    print("| ---: " * 8 + "|")
    for count in args.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"problems.{args.format}")
            write(path, make_rows(templates, count))
            for _ in range(1 + args.again):
                cells = measure(path, Path(folder, "workspace"), *args.decontaminate)
                print(f"| {count:,} | {path.stat().st_size / 1e6:,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
