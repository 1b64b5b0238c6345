"""Find the evaluation question that a training question copies."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from stepmine.problems.identity import as_typed
from stepmine.problems.options import without_options
from stepmine.store.problem_store import Snapshot, latest_snapshot
from stepmine.store.workspace import Workspace

NGRAM = 5
MIN_OVERLAP = 0.6
"""The share of an evaluation question's n-grams that a copy holds."""
MIN_NGRAMS = 6
"""Shorter questions are found in too many others, so only whole copies of them count."""

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_TOKEN = re.compile(r"[a-z]+|\d+|[^\s{}.,]")
_DRAWING = re.compile(r"\[asy\].*?(?:\[/asy\]|$)", re.DOTALL)
_TYPESETTING = re.compile(r"\\(?:left|right|displaystyle|[][()!,;]|[dt](?=frac))?")


class HeldOutQuestion(NamedTuple):
    problem_id: str
    question: str
    source: str
    row: int


class Matcher:
    """An index of evaluation questions. A look-up takes time in proportion to the text alone."""

    def __init__(self, questions: Iterable[HeldOutQuestion]) -> None:
        self._labels: list[str] = []
        self._sizes: list[int] = []
        self._by_id: dict[str, int] = {}
        self._by_text: dict[str, int] = {}
        self._by_masked_text: dict[str, int] = {}
        self._by_ngram: dict[int, list[int]] = {}
        forms = ((held, form) for held in questions for form in _forms(held.question))
        for index, (held, form) in enumerate(forms):
            text = _normalise(form)
            ngrams = _ngrams(text)
            self._labels.append(f"{held.source} row {held.row} ({held.problem_id})")
            self._sizes.append(len(ngrams))
            self._by_id.setdefault(held.problem_id, index)
            self._by_text.setdefault(squeezed := _squeeze(text), index)
            self._by_masked_text.setdefault(_NUMBER.sub("0", squeezed), index)
            for ngram in ngrams if len(ngrams) >= MIN_NGRAMS else ():
                self._by_ngram.setdefault(ngram, []).append(index)

    def __bool__(self) -> bool:
        return bool(self._labels)

    def match(self, question: str, family_id: str) -> str | None:
        """Say which evaluation question this one matches and how, or return None."""
        found = (self._match(form, family_id) for form in _forms(question))
        return next(filter(None, found), None)

    def _match(self, question: str, family_id: str) -> str | None:
        text = _normalise(question)
        squeezed = _squeeze(text)
        if (index := self._by_text.get(squeezed)) is not None:
            return f"same text as {self._labels[index]}"
        if (index := self._by_id.get(family_id)) is not None:
            return f"rewrites {self._labels[index]}"
        if (index := self._by_masked_text.get(_NUMBER.sub("0", squeezed))) is not None:
            return f"same text but for numbers as {self._labels[index]}"
        shared = self._by_ngram.keys() & _ngrams(text)
        if len(shared) < MIN_OVERLAP * MIN_NGRAMS:
            return None
        counts = Counter(chain.from_iterable(map(self._by_ngram.__getitem__, shared)))
        overlap, index = max((count / self._sizes[i], i) for i, count in counts.items())
        return f"holds {overlap:.0%} of {self._labels[index]}" if overlap >= MIN_OVERLAP else None


def read_held_out(workspace: Workspace, snapshot: Snapshot) -> list[HeldOutQuestion]:
    tables = map(workspace.read_table, snapshot.files["held_out"])
    return [HeldOutQuestion(**row) for table in tables for row in table.to_pylist()]


def held_out_matcher(workspace: Workspace) -> Matcher:
    """For the evaluation questions that no training example may match."""
    return Matcher(read_held_out(workspace, latest_snapshot(workspace)))


def _forms(question: str) -> list[str]:
    """A question is the same one with other options, or with none."""
    stem = without_options(question)
    return [question, stem] if stem and stem != question else [question]


def _normalise(question: str) -> str:
    return as_typed(question).casefold().replace("$", "")


def _squeeze(text: str) -> str:
    return _TYPESETTING.sub("", "".join(text.split()))


def _ngrams(text: str) -> set[int]:
    if "[asy]" in text:  # Drawings share much code, whatever the question.
        text = _DRAWING.sub(" ", text)
    tokens = _TOKEN.findall(_TYPESETTING.sub(" ", text))
    return set(map(hash, zip(*(tokens[start:] for start in range(NGRAM)), strict=False)))
