"""Detecting passages that would leak a problem's own solution to it."""

import re

from stepmine.problems.contamination import HeldOutQuestion, Matcher
from stepmine.problems.identity import as_typed
from stepmine.schemas.records import Problem
from stepmine.search.source import stated_numbers

_WORD = re.compile(r"\w+")
_FEWEST_WORDS = 4
"""A shorter question would match passages by chance."""
_SHARED_WORDS = 0.5


class LeakDetector:
    def __init__(self, problem: Problem) -> None:
        self._ids = {problem.problem_id, problem.family_id}
        self._own = _Question(problem.question)

    def solves_it(self, problem_id: str, family_id: str, question: str) -> bool:
        """Whether another problem is this one, a rewrite of it, or a near duplicate either way."""
        if self._ids & {problem_id, family_id} or self.quotes_it(question):
            return True
        other = _Question(question)
        return other.is_in(self._own.text) or other.is_reworded_as(self._own)

    def quotes_it(self, text: str) -> bool:
        """Whether a text holds the question, and so may go on to answer it."""
        return self._own.is_in(text)


class _Question:
    def __init__(self, text: str) -> None:
        self.text = text
        self._words = _words(text)
        self._copies = Matcher([HeldOutQuestion("question", text, "", 0)])

    def is_in(self, text: str) -> bool:
        """Whether `text` holds this question, word for word or by the decontamination rules."""
        is_whole = f" {' '.join(self._words)} " in f" {' '.join(_words(text))} "
        return (is_whole and len(self._words) >= _FEWEST_WORDS) or bool(
            self._copies.match(text, "")
        )

    def is_reworded_as(self, other: "_Question") -> bool:
        """Whether the two have the same numbers, and share half of their words."""
        numbers, ours, theirs = stated_numbers(self.text), set(self._words), set(other._words)
        is_close = len(ours & theirs) >= _SHARED_WORDS * min(len(ours), len(theirs))
        return is_close and len(numbers) > 1 and numbers == stated_numbers(other.text)


def _words(text: str) -> list[str]:
    return _WORD.findall(as_typed(text).casefold())
