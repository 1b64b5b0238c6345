"""Counting tokens, and the time that trees spend waiting for each tool."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, cast

from stepmine.pipelines.tools import Tools
from stepmine.schemas.protocols import Task
from stepmine.schemas.records import Completion, Problem, SampleRequest

Counts = defaultdict[str, float]


@contextmanager
def in_flight(tools: Tools, counts: Counts) -> Iterator[Tools]:
    """The tools for one problem, which add to `counts` as they are used.

    Until the block ends, the problem counts in `in_flight`, and its tokens in `in_flight_tokens`.
    """
    written = list[int]()

    def timed(tool: object, name: str) -> Any:
        return tool and _Timed(tool, f"{name}_seconds", counts)

    own = replace(
        tools,
        task=cast(Task, _TimedTask(tools.task, "grader_seconds", counts)),
        sandbox=timed(tools.sandbox, "sandbox"),
        reward_model=timed(tools.reward_model, "reward"),
        generators={
            section: replace(
                each, policy=_TimedPolicy(each.policy, each.spec.model, counts, written)
            )
            for section, each in tools.generators.items()
        },
    )
    counts["in_flight"] += 1
    try:
        yield own
    finally:
        counts["in_flight"] -= 1
        counts["in_flight_tokens"] -= sum(written)


class _Timed:
    """Stands in for a tool. Calls that overlap count as one wait."""

    def __init__(self, tool: Any, counter: str, counts: Counts) -> None:
        self._tool = tool
        self._counter = counter
        self._counts = counts
        self._waiting, self._since = 0, 0.0

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._tool, name)
        return partial(self._time, member) if iscoroutinefunction(member) else member

    async def _time(self, method: Any, *arguments: object) -> Any:
        if not self._waiting:
            self._since = time.monotonic()
        self._waiting += 1
        try:
            return await method(*arguments)
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._counts[self._counter] += time.monotonic() - self._since


class _TimedTask(_Timed):
    def for_problem(self, problem: Problem) -> _Timed:
        return _Timed(self._tool.for_problem(problem), self._counter, self._counts)


class _TimedPolicy(_Timed):
    def __init__(self, policy: object, model: str, counts: Counts, written: list[int]) -> None:
        super().__init__(policy, "policy_seconds", counts)
        self._model = model
        self._written = written

    async def sample(self, request: SampleRequest) -> list[Completion]:
        completions: list[Completion] = await self._time(self._tool.sample, request)
        for completion in completions:
            self._counts["prompt_tokens"] += completion.prompt_tokens
            self._counts["cached_tokens"] += completion.cached_tokens
            self._counts["generated_tokens"] += completion.generated_tokens
            self._counts["in_flight_tokens"] += completion.generated_tokens
            self._written.append(completion.generated_tokens)
        # A model in this process is an endpoint too, and goes by its name.
        return [c if c.endpoint else replace(c, endpoint=self._model) for c in completions]
