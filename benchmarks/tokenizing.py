"""How the time to tokenise a reward model's pairs grows with their number.

Pairs are made of a problem file's questions and solutions, cut at their lines.
"""

import argparse
import json
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.tables import print_table
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.train_specs import RewardTrainSpec
from stepmine.training.examples import tokenized
from stepmine.training.request import TrainRequest


def pair(number: int, row: dict[str, str]) -> dict[str, str]:
    *steps, chosen, _ = row["answer"].splitlines(keepends=True)
    prompt = f"{number}. {row['question']}\n{''.join(steps)}"
    return {"problem_id": str(number), "prompt": prompt, "chosen": chosen, "rejected": chosen[::-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="GSM8K's training set, as JSON Lines")
    parser.add_argument("--pairs", type=int, nargs="+", default=[25_000, 50_000, 100_000])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    problems, rows = list(map(json.loads, args.file.read_text().splitlines())), []
    for count in args.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            pairs = [pair(*each) for each in enumerate(islice(cycle(problems), count))]
            pq.write_table(pa.Table.from_pylist(pairs), (folder := Path(scratch)) / "train.parquet")
            record = {"base": args.model, "data": {"manifest": None}}
            base = PolicySpec(model=args.model)
            started = time.perf_counter()
            splits, _ = tokenized(
                TrainRequest("reward", RewardTrainSpec(), base, folder, folder, record)
            )
            seconds, tokens = time.perf_counter() - started, sum(splits["train"]["length"]) / count
        rows.append(
            [f"{count:,}", f"{tokens:.0f}", f"{seconds:.0f}", f"{1000 * seconds / count:.2f}"]
        )
    print_table(["Pairs", "Tokens a side", "Seconds", "ms a pair"], rows)


if __name__ == "__main__":
    main()
