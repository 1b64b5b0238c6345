"""The requests that the event loop sends to the engine's thread, each with its future."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from stepmine.schemas.records import Completion, SampleRequest

T = TypeVar("T")


class Pending(Generic[T]):
    """Collects `size` results, then resolves `future`. The caller may cancel it at any time."""

    def __init__(self, size: int) -> None:
        self.future: Future[list[T]] = Future()
        self.computed = 0
        """Prompt tokens that the cache lacked."""
        self._size = size
        self._results: dict[int, T] = {}

    def put(self, index: int, result: T) -> None:
        self._results[index] = result
        if len(self._results) == self._size:
            with suppress(InvalidStateError):
                self.future.set_result(self._whole([self._results[i] for i in range(self._size)]))

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)

    def _whole(self, results: list[T]) -> list[T]:
        return results


class SampleCall(Pending[Completion]):
    def __init__(self, request: SampleRequest) -> None:
        super().__init__(request.n)
        self.request = request
        self.prompt_tokens = 0

    def _whole(self, results: list[Completion]) -> list[Completion]:
        cached = max(self.prompt_tokens - self.computed, 0)
        first = replace(results[0], prompt_tokens=self.prompt_tokens, cached_tokens=cached)
        return [first, *results[1:]]


class ScoreCall(Pending[float]):
    """Texts to score. Its results are their logits."""

    def __init__(self, texts: list[str]) -> None:
        super().__init__(len(texts))
        self.texts = texts


class StatesCall(Pending[np.ndarray]):
    """Its one result is each probed layer's mean hidden state over the draft's tokens."""

    def __init__(self, prompt: str, draft: str) -> None:
        super().__init__(1)
        self.prompt = prompt
        self.draft = draft
