"""Grade a prediction against a gold, both as text. This runs in a grader process."""

import re
from functools import lru_cache

from stepmine.schemas.records import Verdict
from stepmine.tasks.math import readings
from stepmine.tasks.math.as_asked import compare_as_asked
from stepmine.tasks.math.asked import ANYTHING, Asked
from stepmine.tasks.math.boxes import boxed_answer
from stepmine.tasks.math.functions import respelt
from stepmine.tasks.math.notation import PROSE, clean
from stepmine.tasks.math.phrases import is_phrase, same_but_for_case, same_words
from stepmine.tasks.math.quick import LONGEST_SOLUTION, quick_verdict
from stepmine.tasks.math.readings import UNLIKELY, Reading
from stepmine.tasks.math.tree import UnreadableAnswer
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG, all_of, any_of, doubt

_PYTHON_LOG = re.compile(r"(?<![\\\w])log\(")
_LAYOUT = re.compile(rf"{PROSE}|(?<!\d)\s|\s(?![\s\d])")
_read_gold = lru_cache(maxsize=1024)(readings.read_gold)


def judge(gold: str, predicted: str, asked: Asked = ANYTHING) -> Verdict:
    """Any verdict but TIMEOUT. It has no time limit of its own: the caller must set one."""
    verdict = _judge_answer(gold, predicted, asked)
    is_worth_reading = verdict is not CORRECT and len(predicted) <= LONGEST_SOLUTION
    if not (is_worth_reading and (boxed := boxed_answer(predicted))):
        return verdict
    verdict = _judge_answer(gold, boxed.answer, asked)
    if verdict is WRONG and boxed.with_earlier:
        return doubt(_judge_answer(gold, boxed.with_earlier, asked))
    return verdict


def _judge_answer(gold: str, predicted: str, asked: Asked) -> Verdict:
    verdict = _judge_value(gold, predicted, asked)
    if verdict is CORRECT or not readings.is_gold_phrase(gold):
        return verdict
    if same_but_for_case(gold, predicted):  # The parser took the `A` of `A bridge` for a variable.
        return CORRECT
    if verdict not in (UNDECIDED, Verdict.BAD_GOLD):
        return verdict
    if _bare(predicted[: readings.MAX_CHARACTERS]) in (*readings.NOTHING, "none"):
        return Verdict.NO_ANSWER
    return CORRECT if same_words(gold, predicted) else UNDECIDED


def _judge_value(gold: str, predicted: str, asked: Asked) -> Verdict:
    if verdict := quick_verdict(gold, predicted, asked):
        return verdict
    if len(predicted.strip()) > readings.MAX_CHARACTERS:
        return UNDECIDED
    try:
        golds = _read_gold(gold)
    except UnreadableAnswer:
        return CORRECT if _same_text(gold, predicted) else Verdict.BAD_GOLD
    if gold.strip() == predicted.strip():
        return CORRECT
    said = _bare(predicted)
    if said in readings.NOTHING:
        return Verdict.NO_ANSWER
    verdict = _best_match(golds, predicted, asked)
    if verdict is not CORRECT and readings.BARE_LOG.search(gold) and _PYTHON_LOG.search(predicted):
        # The gold's \log has no stated base, so a printed log(...) may be that same function.
        as_gold = _PYTHON_LOG.sub(r"\\log(", predicted)
        verdict = any_of([verdict, _best_match(golds, as_gold, asked)])
    # Python prints None where a function returned nothing.
    return Verdict.NO_ANSWER if said == "none" and verdict is not CORRECT else verdict


def agree(first: str, second: str) -> Verdict:
    """Whether two predictions are one answer. Each must pass as the other's gold."""
    if any(_bare(text) in (*readings.NOTHING, "none") for text in (first, second)):
        return Verdict.NO_ANSWER
    if _same_text(first, second):
        return CORRECT
    verdict = _agree_in_value(first, second)
    in_words = verdict is UNDECIDED and is_phrase(first) and is_phrase(second)
    return CORRECT if in_words and same_words(first, second) else verdict


def _agree_in_value(first: str, second: str) -> Verdict:
    try:
        ours, theirs = readings.read_prediction(first), readings.read_prediction(second)
    except UnreadableAnswer:
        return UNDECIDED
    return any_of(all_of([_match(a, b), _match(b, a)]) for a in ours for b in theirs)


def _bare(text: str) -> str:
    return clean(text).replace(PROSE, "").lower()


def _best_match(golds: list[Reading], predicted: str, asked: Asked) -> Verdict:
    try:
        predictions = readings.read_prediction(predicted)
    except UnreadableAnswer:
        return UNDECIDED
    return any_of(_match(gold, prediction, asked) for gold in golds for prediction in predictions)


def _match(gold: Reading, predicted: Reading, asked: Asked = ANYTHING) -> Verdict:
    verdict = compare_as_asked(gold.tree, respelt(predicted.tree, gold.tree), asked)
    return doubt(verdict) if gold.stretch + predicted.stretch >= UNLIKELY else verdict


def _same_text(gold: str, predicted: str) -> bool:
    first, second = (_LAYOUT.sub("", clean(text)) for text in (gold, predicted))
    return first == second and not readings.is_placeholder(clean(gold))
