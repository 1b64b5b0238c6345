"""What requests cost an engine like vLLM: CPU in its front end, and time on its GPU.

The front end is one process that handles one request at a time. The GPU has a fixed number of
decode slots. A sample holds one for as long as its tokens take, and waits when none is free.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.schemas.records import Completion

_BLOCK_TOKENS, _CHARACTERS_A_TOKEN = 16, 4


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    request: float = 0
    prompt_token: float = 0
    sample: float = 0
    generated_token: float = 0
    """These four are the front end's."""
    prefill_token: float = 0
    """Of the whole GPU, for a prompt token that is not in its prefix cache."""
    decode_token: float = 0
    """Of one slot."""
    slots: int = 64


VLLM_7B = Costs(
    request=1.42e-3,
    prompt_token=4.3e-6,
    sample=0.26e-3,
    generated_token=48e-6,
    prefill_token=1 / 25_000,
    decode_token=0.025,
    slots=256,
)
"""The front end's costs are measured, by `benchmarks.front_end`.

The GPU's are assumptions for a 7B model on an H100: 10,240 tokens written a second, or 25,000 read.
"""


@dataclass
class Work:
    requests: int = 0
    prompt_tokens: int = 0
    uncached_tokens: int = 0
    samples: int = 0
    tokens: int = 0

    def add(self, other: "Work") -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)

    def front_end_seconds(self, costs: Costs) -> float:
        return (
            self.requests * costs.request
            + self.prompt_tokens * costs.prompt_token
            + self.samples * costs.sample
            + self.tokens * costs.generated_token
        )

    def gpu_seconds(self, costs: Costs) -> float:
        decoding = self.tokens * costs.decode_token / costs.slots
        return self.uncached_tokens * costs.prefill_token + decoding

    def engine_seconds(self, costs: Costs) -> float:
        """For an engine that is never idle. Its two parts work side by side; the slower rules."""
        return max(self.front_end_seconds(costs), self.gpu_seconds(costs))


class Engine:
    def __init__(self, costs: Costs) -> None:
        self.costs, self.work = costs, Work()
        self.first_request: float | None = None
        self._front_end_free_at = 0.0
        self._slots_free_at = [0.0] * costs.slots
        self._cached: set[int] = set()
        """The prefix cache, which is taken never to be full."""

    def book(self, prompt: str, samples: Sequence[Completion], now: float) -> float:
        """Count a request's work, and return when it will be done."""
        costs, prompt_tokens = self.costs, len(prompt) // _CHARACTERS_A_TOKEN
        uncached = prompt_tokens - self._cache(prompt)
        for sample in samples:
            self._cache(prompt + sample.text)
        tokens = [sample.generated_tokens for sample in samples]
        self.work.add(work := Work(1, prompt_tokens, uncached, len(samples), sum(tokens)))
        if self.first_request is None:
            self.first_request = now
        start = max(now, self._front_end_free_at) + work.front_end_seconds(costs)
        self._front_end_free_at = start
        prefill, ends = uncached * costs.prefill_token * costs.slots / len(samples), []
        for count in tokens:
            ends.append(max(start, self._slots_free_at[0]) + prefill + count * costs.decode_token)
            heapq.heapreplace(self._slots_free_at, ends[-1])
        return max(ends)

    def front_end_seconds(self, now: float) -> float:
        """The CPU time that the front end has used so far."""
        return self.work.front_end_seconds(self.costs) - max(0, self._front_end_free_at - now)

    @property
    def seconds(self) -> float:
        """From the first request to the end of the last."""
        return 0 if self.first_request is None else max(self._slots_free_at) - self.first_request

    @property
    def busy(self) -> float:
        """The share of that time in which a slot was at work."""
        return self.work.gpu_seconds(self.costs) / self.seconds if self.seconds else 0

    def _cache(self, text: str) -> int:
        """Add a text's whole blocks, and return how many of its tokens were there."""
        size, key, hits = _BLOCK_TOKENS * _CHARACTERS_A_TOKEN, 0, 0
        for start in range(0, len(text) - size + 1, size):
            key = hash((key, text[start : start + size]))
            hits += key in self._cached
            self._cached.add(key)
        return hits * _BLOCK_TOKENS
