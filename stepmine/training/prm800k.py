"""Files in PRM800K's layout, as the examples of any reward objective.

A row is one solution with its steps rated -1, 0 or +1, and often with rated alternatives to a step.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.curation.dataset import validation_families
from stepmine.formats import lines
from stepmine.formats.lines import Lines
from stepmine.formats.templates import render
from stepmine.problems.contamination import Matcher
from stepmine.problems.identity import problem_id
from stepmine.problems.readers import open_rows
from stepmine.problems.sources import Source
from stepmine.schemas.errors import UsageError
from stepmine.schemas.protocols import Grader
from stepmine.schemas.records import Verdict
from stepmine.schemas.train_specs import RewardTrainSpec
from stepmine.tasks.math import open_grader

log = logging.getLogger(__name__)

Example = dict[str, Any]

_ANSWER_HEADING = re.compile(r"#\s*Answer\s+(.*)", re.DOTALL)
_RATINGS = (-1, 0, 1)


@dataclass(frozen=True)
class _RatedStep:
    """The rated candidates for one step, and the one that the solution went on with."""

    ratings: dict[str, int]
    taken: str | None


async def convert(
    sources: Sequence[Source], spec: RewardTrainSpec, held_out: Matcher, out: Path
) -> None:
    """Write the splits of a `trl` export. Rows that are left out are counted in the log."""
    kept: list[Example] = []
    skipped: Counter[str] = Counter()
    async with open_grader() as grader:
        for name, row in _rows(sources):
            try:
                question = row["question"]["problem"]
                key = problem_id(question)
                reason = _skip_reason(row)
                if not reason and held_out.match(question, key):
                    reason = "evaluation problem"
                examples = [] if reason else await _examples(row, spec.objective, grader)
            except (AttributeError, LookupError, TypeError) as error:
                raise UsageError(
                    f"{name} is not in PRM800K's layout ({type(error).__name__}: {error}). A row "
                    "needs question.problem, and label.steps with rated completions."
                ) from None
            if not examples:
                skipped[reason or f"nothing for the objective {spec.objective}"] += 1
            prompt = render(Lines.tuned_prompt, question)
            kept += (
                each | {"prompt": prompt + each.get("prompt", ""), "problem_id": key}
                for each in examples
            )
    validation = validation_families([each["problem_id"] for each in kept], spec.validation)
    splits = {
        "train": [each for each in kept if each["problem_id"] not in validation],
        "validation": [each for each in kept if each["problem_id"] in validation],
    }
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
    if not splits["train"]:
        raise UsageError(f"No example is left to train on. Rows left out: {reasons or 'none'}.")
    if reasons:
        log.warning("Rows left out: %s.", reasons)
    _write(splits, out)


def _write(splits: dict[str, list[Example]], out: Path) -> None:
    out.mkdir(exist_ok=True)
    for split, examples in splits.items():
        (file := out / f"{split}.parquet").unlink(missing_ok=True)
        if examples:
            pq.write_table(pa.Table.from_pylist(examples), file)


def _rows(sources: Sequence[Source]) -> Iterator[tuple[str, dict[str, Any]]]:
    for source in sources:
        with open_rows(source, ()) as file:
            for row in file.rows:
                name = f"Row {row.number} of {source.name}"
                if not isinstance(row.cells, dict):
                    raise UsageError(f"{name} cannot be read: {row.cells.detail}.")
                yield name, row.cells


def _skip_reason(row: dict[str, Any]) -> str:
    if row.get("is_quality_control_question") or row.get("is_initial_screening_question"):
        return "quality control"  # Every labeller rated these, so they repeat many times.
    reason = row["label"].get("finish_reason")
    return reason if reason in ("bad_problem", "give_up") else ""


async def _examples(row: dict[str, Any], objective: str, grader: Grader) -> list[Example]:
    if objective == "orm":
        return await _outcome(row["question"], grader)
    steps = list(_rated_steps(row["label"]["steps"]))
    taken = [rated_step.taken for rated_step in steps if rated_step.taken]
    examples: list[Example] = []
    if objective == "prm" and taken:  # A neutral step is no error.
        examples.append({"completions": taken, "labels": [True] * len(taken)})
    for at, rated_step in enumerate(steps):
        before, rated = "".join(taken[:at]), rated_step.ratings.items()
        if objective == "prm":
            examples += (
                {"completions": [*taken[:at], step], "labels": [*[None] * at, rating >= 0]}
                for step, rating in rated
                if step != rated_step.taken
            )
        elif objective == "q":
            examples += ({"completion": before + step, "value": float(r)} for step, r in rated)
        else:
            good, bad = ([step for step, r in rated if r == wanted] for wanted in (1, -1))
            examples += ({"prompt": before, "chosen": g, "rejected": b} for g in good for b in bad)
    return examples


def _rated_steps(steps: Sequence[dict[str, Any]]) -> Iterator[_RatedStep]:
    """A solution's steps, up to the first that is an error or has no chosen candidate."""
    for step in steps:
        candidates = step["completions"] or []
        ratings = {
            _line(each["text"]): each["rating"]
            for each in candidates
            if each["rating"] in _RATINGS and not each.get("flagged")
        }
        taken, written = None, step.get("human_completion")
        if step.get("chosen_completion") is not None:
            taken = _line(candidates[step["chosen_completion"]]["text"])
        elif written:
            taken = _line(written if isinstance(written, str) else written["text"])
            ratings[taken] = 1
        if taken not in ratings or ratings[taken] < 0:
            yield _RatedStep(ratings, None)
            return
        yield _RatedStep(ratings, taken)


async def _outcome(question: dict[str, Any], grader: Grader) -> list[Example]:
    """The solution as the model wrote it, labelled by its answer alone."""
    steps, gold = question.get("pre_generated_steps"), question.get("ground_truth_answer")
    if not (steps and gold):
        return []
    verdict = await grader.grade([str(gold)], question.get("pre_generated_answer") or "")
    if verdict not in (Verdict.CORRECT, Verdict.WRONG):
        return []
    return [{"completion": "".join(map(_line, steps)), "label": verdict is Verdict.CORRECT}]


def _line(step: str) -> str:
    """A step in our prose style: one line, with `# Answer` reworded as our closing sentence."""
    return " ".join(_ANSWER_HEADING.sub(rf"{lines.ANSWER} \1.", step.strip()).split()) + "\n"
