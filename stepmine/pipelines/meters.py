"""Counting tokens, and the time that trees spend waiting for each tool."""

import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from stepmine.pipelines.tools import Tools
from stepmine.schemas.protocols import Introspective
from stepmine.schemas.records import Completion, Execution, SampleRequest, ScoreRequest, Verdict

T = TypeVar("T")


class MeteredTools:
    """One tree's models, sandbox and grader. Calls that overlap count as one wait."""

    def __init__(self, tools: Tools, counts: defaultdict[str, float], name: str) -> None:
        """`name` stands for the endpoint of a model in this process."""
        self._name = name
        self._tools = tools
        self._counts = counts
        self._waiting: Counter[str] = Counter()
        self._since: dict[str, float] = {}

    async def sample(self, request: SampleRequest) -> list[Completion]:
        assert self._tools.policy is not None
        completions = await self._timed("policy_seconds", self._tools.policy.sample(request))
        for completion in completions:
            self._counts["prompt_tokens"] += completion.prompt_tokens
            self._counts["cached_tokens"] += completion.cached_tokens
            self._counts["generated_tokens"] += completion.generated_tokens
        return [c if c.endpoint else replace(c, endpoint=self._name) for c in completions]

    async def hidden_states(self, prompt: str, draft: str) -> np.ndarray:
        assert isinstance(self._tools.policy, Introspective)
        return await self._timed("policy_seconds", self._tools.policy.hidden_states(prompt, draft))

    async def score(self, request: ScoreRequest) -> list[float]:
        assert self._tools.reward_model is not None
        return await self._timed("reward_seconds", self._tools.reward_model.score(request))

    async def run(self, steps: Sequence[str]) -> Execution:
        assert self._tools.sandbox is not None
        return await self._timed("sandbox_seconds", self._tools.sandbox.run(steps))

    async def grade(self, golds: Sequence[str], predicted: str | None) -> Verdict:
        return await self._timed("grader_seconds", self._tools.grader.grade(golds, predicted))

    async def same(self, first: str, second: str) -> bool:
        return await self._timed("grader_seconds", self._tools.grader.same(first, second))

    async def _timed(self, key: str, call: Awaitable[T]) -> T:
        if not self._waiting[key]:
            self._since[key] = time.monotonic()
        self._waiting[key] += 1
        try:
            return await call
        finally:
            self._waiting[key] -= 1
            if not self._waiting[key]:
                self._counts[key] += time.monotonic() - self._since[key]
