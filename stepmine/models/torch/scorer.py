"""Batched reward scoring. With the prefix cache, a step's earlier steps are not computed again."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from stepmine.models.torch.cache import CacheFull, CachePath, PrefixCache
from stepmine.models.torch.call import ScoreCall
from stepmine.models.torch.decoder import Decoder
from stepmine.models.torch.plan import Span
from stepmine.models.torch.sequence import Vocabulary
from stepmine.schemas.errors import PromptTooLong, RequestRejected


@dataclass(frozen=True, slots=True)
class _Text:
    call: ScoreCall
    index: int
    tokens: list[int]
    path: CachePath


class Scorer:
    """Not thread-safe: one thread adds calls and takes steps."""

    def __init__(self, decoder: Decoder, vocabulary: Vocabulary, bias: float) -> None:
        self._decoder = decoder
        self._vocabulary = vocabulary
        self._bias = bias
        self._cache = PrefixCache(decoder.capacity)
        self._waiting: deque[_Text] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, call: ScoreCall) -> None:
        """Queue a call. Raises RequestRejected."""
        texts = list(map(self._vocabulary.encode, call.texts))
        longest, context = max(map(len, texts)), self._decoder.context
        if not all(texts):
            raise RequestRejected("An empty text cannot be scored.")
        if longest > context:
            raise PromptTooLong(f"A text of {longest} tokens is over the context of {context}.")
        if longest > self._cache.capacity:
            raise RequestRejected(
                f"A text has {longest} tokens, and the cache holds {self._cache.capacity}. "
                "Raise reward.cache_mb."
            )
        for index, tokens in enumerate(texts):
            self._waiting.append(_Text(call, index, tokens, CachePath(self._cache, len(tokens))))

    def step(self) -> None:
        """Read as many texts as one pass and the cache allow. The last may be read in part."""
        spans, ready, rows = [], [], self._decoder.rows
        while self._waiting and rows:
            text = self._waiting[0]
            if new := self._extend(text, rows):
                spans.append(Span(new, text.path.slots, family=id(text.call)))
                rows -= len(new)
            if text.path.length < len(text.tokens):
                break
            ready.append(self._waiting.popleft())
        if spans:
            self._decoder.compute(spans)
        if ready:
            logits = self._decoder.logits(np.array([text.path.slots[-1] for text in ready]))
            for text, (logit,) in zip(ready, logits.tolist(), strict=True):
                text.path.truncate(0)
                text.call.put(text.index, logit + self._bias)

    @staticmethod
    def _extend(text: _Text, most: int) -> list[int]:
        new: list[int] = []
        with suppress(CacheFull):  # The texts before it give their slots back after this pass.
            while text.path.length < len(text.tokens) and len(new) < most:
                if text.path.extend(token := text.tokens[text.path.length]):
                    new.append(token)
        return new
