"""Three-valued logic: a comparison is shown true, shown false, or in doubt."""

from collections.abc import Iterable

from stepmine.schemas.records import Verdict

CORRECT, WRONG, UNDECIDED = Verdict.CORRECT, Verdict.WRONG, Verdict.UNDECIDED

_BEST_FIRST = (CORRECT, Verdict.TIMEOUT, UNDECIDED, Verdict.NO_ANSWER, Verdict.BAD_GOLD, WRONG)


def verdict_of(equal: bool) -> Verdict:
    return CORRECT if equal else WRONG


def all_of(verdicts: Iterable[Verdict]) -> Verdict:
    """One wrong part makes the whole wrong."""
    result = CORRECT
    for verdict in verdicts:
        if verdict is WRONG:
            return WRONG
        if verdict is not CORRECT:
            result = UNDECIDED
    return result


def any_of(verdicts: Iterable[Verdict]) -> Verdict:
    """Correct if any alternative is correct, and wrong only if all are wrong."""
    result = WRONG
    for verdict in verdicts:
        if verdict is CORRECT:
            return CORRECT
        result = min(result, verdict, key=_BEST_FIRST.index)
    return result


def doubt(verdict: Verdict) -> Verdict:
    """Turn CORRECT into UNDECIDED, for a match that rests on a guess at what was meant."""
    return UNDECIDED if verdict is CORRECT else verdict
