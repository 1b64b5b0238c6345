"""How many copies of an evaluation set `--decontaminate` catches, and how many other problems.

python -m benchmarks.import_decontamination EVAL_FILE TRAINING_FILE...
"""

import argparse
import json
import random
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from stepmine.jobs.import_problems import import_problems
from stepmine.problems.candidates import open_problem_file
from stepmine.problems.identity import problem_id
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.sources import find_sources

RNG = random.Random(0)


def change_one(pattern: str, new: Callable[[str], str]) -> Callable[[str], str]:
    def change(question: str) -> str:
        if not (found := list(re.finditer(pattern, question))):
            return question
        old = RNG.choice(found)
        return question[: old.start()] + new(old[0]) + question[old.end() :]

    return change


COPIES: dict[str, Callable[[str], str]] = {
    "spaces around signs": lambda question: re.sub(r"([-+=$,(){}])", r" \1 ", question),
    "no spaces": lambda question: "".join(question.split()),
    "upper case": str.upper,
    "one number changed": change_one(r"\d+", lambda number: str(int(number) + 17)),
    "one word changed": change_one(r"(?<= )[a-z]{3,}(?= )", lambda _: "other"),
    "an instruction added": lambda question: f"Solve this. {question} Show your work.",
}


def questions(file: str) -> list[str]:
    with open_problem_file(find_sources([file])[0], ReadOptions(task=None)) as rows:
        return [row.question for row in rows if row.question]


def caught(training: list[str], evaluation: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "training.jsonl")
        path.write_text("".join(json.dumps({"question": text}) + "\n" for text in training))
        report = import_problems(
            path, workspace=Path(folder, "workspace"), decontaminate=evaluation, no_answers=True
        )
    return report.files[0].rejected.get("contaminated", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluation")
    parser.add_argument("training", nargs="*")
    args = parser.parse_args()
    held_out = questions(args.evaluation)
    ids = set(map(problem_id, held_out))
    cases = {f"Copies with {name}": list(map(copy, held_out)) for name, copy in COPIES.items()}
    for file in args.training:
        training = questions(file)
        cases[f"{Path(file).name}: exact copies"] = [q for q in training if problem_id(q) in ids]
        cases[f"{Path(file).name}: others"] = [q for q in training if problem_id(q) not in ids]
    print("| Training rows | Rows | Caught |\n| --- | ---: | ---: |")
    for name, training in cases.items():
        if training:
            print(f"| {name} | {len(training):,} | {caught(training, args.evaluation):,} |")


if __name__ == "__main__":
    main()
