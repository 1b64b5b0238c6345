"""Golds of any kind, kept as they are. The user's function scores a solution's whole text."""

import json
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

from stepmine.formats import Format
from stepmine.plugins import Plugin
from stepmine.sandbox import available_cores
from stepmine.schemas.errors import GraderUnavailable
from stepmine.schemas.job import TaskSpec
from stepmine.schemas.protocols import Task
from stepmine.schemas.records import Action, Grade, Problem, Step, Verdict
from stepmine.tasks.verifier.function import arguments
from stepmine.tasks.verifier.pool import FunctionFailed, FunctionPool

log = logging.getLogger(__name__)

_MOST_PROCESSES = 8
_TRIAL_CALLS = 16
"""A function that fails on so many solutions, before it has scored any, is taken to be broken."""


@dataclass
class _Record:
    scores: int = 0
    failures: int = 0
    warned: set[str] = field(default_factory=set)


class Verified(Task):
    """Without its arguments it can only read problem files."""

    compares_answers = answer_is_printed = False
    instruction = ""  # Only the question can say what the function looks for.
    defaults: Mapping[str, Any] = {"policy.format": "prose"}
    question_columns = gold_columns = ()

    def __init__(
        self,
        function: Plugin[Any] | None = None,
        spec: TaskSpec = TaskSpec(),  # noqa: B008 - It is frozen.
        format: Plugin[Format] | None = None,
    ) -> None:
        self._spec, self._details, self._record = spec, "{}", _Record()
        if function and format:
            processes = min(available_cores(), _MOST_PROCESSES)
            self._pool = FunctionPool(function, processes, spec.timeout_seconds)
            self._format = format.create()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._spec.verifier:
                await self._pool.close()

    def read(self, question: str, gold: Any, row: Mapping[str, Any]) -> tuple[str, str]:
        if isinstance(gold, str):
            return question, gold
        return question, json.dumps(gold, ensure_ascii=False, default=str)

    def answer(self, steps: Sequence[Step]) -> str | None:
        before = [Action.ROOT, *(step.action for step in steps)]
        return "".join(map(self._format.render, steps, before)) or None

    def for_problem(self, problem: Problem) -> Self:
        own = copy(self)
        own._details = problem.details
        return own

    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict | Grade:
        spec = self._spec
        calls = (arguments(self._details, gold, predicted) for gold in golds)
        try:
            score = max([await self._pool.score(each) for each in calls])
        except TimeoutError:
            self._note_failure(
                f"It took more than {spec.timeout_seconds:g} s (task.timeout_seconds)."
            )
            return Verdict.TIMEOUT
        except FunctionFailed as failure:
            self._note_failure(str(failure).strip())
            return Verdict.UNDECIDED
        self._record.scores += 1
        share = min(max((score - spec.min_score) / (spec.max_score - spec.min_score), 0), 1)
        verdict = Verdict.CORRECT if score >= spec.threshold else Verdict.WRONG
        return Grade(verdict, reward=2.0 * share - 1)

    def _note_failure(self, cause: str) -> None:
        record, name = self._record, self._spec.verifier
        record.failures += 1
        if record.failures >= _TRIAL_CALLS and not record.scores:
            raise GraderUnavailable(f"The verifier {name} has failed on every solution.\n{cause}")
        if (kind := cause.rpartition("\n")[2].partition(":")[0]) not in record.warned:
            record.warned.add(kind)
            log.warning("The verifier %s failed, so a solution gets no reward.\n%s", name, cause)
