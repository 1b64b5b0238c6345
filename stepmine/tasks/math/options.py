"""Golds that are an option's letter and its value. An answer is held to the kind that it gives."""

import re
from collections.abc import Awaitable, Callable, Sequence

from stepmine.schemas.records import Verdict
from stepmine.tasks.math.boxes import boxed_answer
from stepmine.tasks.math.notation import PROSE, clean
from stepmine.tasks.math.prose import without_answer_label
from stepmine.tasks.math.readings import MAX_CHARACTERS
from stepmine.tasks.math.units import HEDGES
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG

_LETTERS = re.compile(r"\(?[A-J]\)?(?:(?:,|,? and)? ?\(?[A-J]\)?)*")
_LABELLED = re.compile(
    r"(?:\(([A-J])\)[.:]?|([A-J])(?:[.):]|(?= \d))) *([^-+*/^ ].*|-\S.*)", re.DOTALL
)

Grade = Callable[[Sequence[str], str], Awaitable[Verdict]]


async def grade_options(grade: Grade, golds: Sequence[str], predicted: str) -> Verdict:
    """As `grade`, which alone would doubt every wrong letter: it may stand for the value."""
    letters = [gold for gold in golds if len(gold) == 1 and "A" <= gold <= "J"]
    values = [gold for gold in golds if gold not in letters]
    if not (letters and values):
        return await grade(golds, predicted)
    if boxed := boxed_answer(predicted[-MAX_CHARACTERS:]):
        predicted = boxed.answer
    elif len(predicted) > MAX_CHARACTERS:
        return UNDECIDED
    said = without_answer_label(clean(predicted)).replace(PROSE, "")
    if _LETTERS.fullmatch(said):
        chosen = re.findall("[A-J]", said)
        is_right = set(chosen) <= set(letters) or await grade(values, predicted) is CORRECT
        return CORRECT if is_right else WRONG
    if labelled := _LABELLED.fullmatch(said):
        is_qualified = re.search(r"\b[A-J]\b", labelled[3]) or HEDGES.search(labelled[3])
        by_value = await grade(values, labelled[3])
        if is_qualified and by_value is not CORRECT:
            return UNDECIDED  # It may name a second option, or take the first back.
        by_letter = CORRECT if (labelled[1] or labelled[2]) in letters else WRONG
        return UNDECIDED if {by_letter, by_value} == {CORRECT, WRONG} else by_letter
    by_value = await grade(values, predicted)
    is_letter_right = by_value is not CORRECT and await grade(letters, predicted) is CORRECT
    return CORRECT if is_letter_right else by_value
