"""Verdicts that need no parser, and so no grader process."""

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.asked import ANYTHING, Asked
from stepmine.tasks.math.decimals import compare_plain
from stepmine.tasks.math.readings import MAX_CHARACTERS, gold_fault

_SHORT = 200  # Parsing this much cannot hold up an event loop.
LONGEST_SOLUTION = 1_000_000


def quick_verdict(gold: str, predicted: str, asked: Asked = ANYTHING) -> Verdict | None:
    gold, predicted = gold.strip(), predicted.strip()
    if not predicted:
        return Verdict.NO_ANSWER
    if verdict := compare_plain(gold, predicted):
        return verdict if verdict is Verdict.CORRECT or not asked.precision else None
    if len(gold) > MAX_CHARACTERS:
        return Verdict.BAD_GOLD
    if len(predicted) > (LONGEST_SOLUTION if "box" in predicted else MAX_CHARACTERS):
        return Verdict.UNDECIDED
    if gold == predicted and len(gold) <= _SHORT and gold_fault(gold) is None:
        return Verdict.CORRECT
    return None
