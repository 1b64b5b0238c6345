"""Continuous batching: each step is one forward pass, for whichever sequences are running.

All sequences share one prefix cache, so a token in a given context is computed once, whether it
is in a shared prompt, in siblings that begin alike, or in a later text that repeats them.
"""

from collections import deque
from itertools import islice
from typing import Any

from stepmine.models.torch.cache import CacheFull, CachePath, PrefixCache
from stepmine.models.torch.call import Pending, SampleCall, ScoreCall, StatesCall
from stepmine.models.torch.decoder import Decoder
from stepmine.models.torch.plan import Span
from stepmine.models.torch.sampling import pick_tokens
from stepmine.models.torch.sequence import ReadText, Sequence, Vocabulary
from stepmine.schemas.errors import PromptTooLong, RequestRejected

_LOOKAHEAD = 4


class Engine:
    """Not thread-safe: one thread adds calls and takes steps."""

    def __init__(
        self, decoder: Decoder, vocabulary: Vocabulary, batch_size: int, bias: float = 0.0
    ) -> None:
        """`bias` is added to a reward model's logits."""
        self._decoder = decoder
        self._vocabulary = vocabulary
        self._bias = bias
        self._cache = PrefixCache(decoder.capacity)
        self._batch_size = batch_size
        self._max_running = batch_size  # Fewer while the cache cannot hold a full batch.
        self._rows = max(decoder.rows, batch_size)
        self._waiting: deque[Sequence | ReadText] = deque()
        self._running: list[Sequence | ReadText] = []  # Oldest first.

    @property
    def busy(self) -> bool:
        return bool(self._running or self._waiting)

    def add(self, call: Pending[Any]) -> None:
        """Queue a call. Raises RequestRejected."""
        match call:
            case SampleCall():
                self._add_samples(call)
            case ScoreCall():
                self._add_scores(call)
            case StatesCall():
                self._add_states(call)

    def _add_samples(self, call: SampleCall) -> None:
        prompt = self._vocabulary.encode(call.request.prompt)
        call.prompt_tokens = len(prompt)
        context = self._decoder.context
        longest = min(len(prompt) + call.request.max_tokens, context)
        if not prompt or call.request.max_tokens < 1 or call.request.n < 1:
            raise RequestRejected("A request needs a prompt, and must ask for a token or more.")
        if len(prompt) >= context:
            raise PromptTooLong(
                f"A prompt of {len(prompt)} tokens leaves no room in a context of {context}."
            )
        self._check_cache(longest, "policy")
        for i in range(call.request.n):
            self._waiting.append(
                Sequence(call, i, prompt, longest, CachePath(self._cache, longest))
            )

    def _add_scores(self, call: ScoreCall) -> None:
        texts = list(map(self._vocabulary.encode, call.texts))
        longest, context = max(map(len, texts)), self._decoder.context
        if not all(texts):
            raise RequestRejected("An empty text cannot be scored.")
        if longest > context:
            raise PromptTooLong(f"A text of {longest} tokens is over the context of {context}.")
        self._check_cache(longest, "reward")
        for index, tokens in enumerate(texts):
            path = CachePath(self._cache, len(tokens))
            self._waiting.append(ReadText(call, index, tokens, len(tokens) - 1, path))

    def _add_states(self, call: StatesCall) -> None:
        room = min(self._decoder.context, self._cache.capacity)
        start = len(self._vocabulary.encode(call.prompt))
        if not 0 < start <= room:
            raise PromptTooLong(f"A prompt of {start} tokens cannot be read in a room of {room}.")
        tokens = self._vocabulary.encode(call.prompt + call.draft)[:room]
        path = CachePath(self._cache, len(tokens))
        self._waiting.append(ReadText(call, 0, tokens, min(start, len(tokens) - 1), path))

    def _check_cache(self, tokens: int, section: str) -> None:
        if tokens > self._cache.capacity:
            raise RequestRejected(
                f"A request needs room for {tokens} tokens, and the cache holds "
                f"{self._cache.capacity}. Raise {section}.cache_mb."
            )

    def step(self) -> None:
        """Advance the running sequences, and resolve the calls that this completes."""
        self._schedule()
        if spans := self._claim_slots():
            self._decoder.compute(spans)
        ready = []
        for each in [s for s in self._running if s.path.length >= len(s.tokens)]:
            if isinstance(each, Sequence):
                ready.append(each)
            else:
                self._report(each)
        guesses = [self._speculate(sequence) for sequence in ready]
        draws = [s.draw(at) for s in ready for at in range(len(s.tokens), s.path.length + 1)]
        picked = iter(pick_tokens(self._decoder, draws) if draws else ())
        for sequence, guess in zip(ready, guesses, strict=True):
            self._accept(sequence, list(islice(picked, len(guess) + 1)), guess)

    def _report(self, text: ReadText) -> None:
        text.finished = True
        slots = text.path.slots[text.prompt_length :]
        if isinstance(text.call, ScoreCall):
            text.call.put(text.index, self._decoder.logits(slots).item() + self._bias)
        else:
            text.call.put(text.index, self._decoder.mean_states(slots))

    def _schedule(self) -> None:
        """Remove finished and cancelled sequences from the batch, and admit waiting ones."""
        staying = []
        for sequence in self._running:
            if sequence.finished or sequence.call.future.done():
                sequence.path.truncate(0)
                self._max_running = min(self._max_running + 1, self._batch_size)
            else:
                staying.append(sequence)
        self._running = staying
        while self._waiting and len(self._running) < self._max_running:
            sequence = self._waiting.popleft()
            if not sequence.call.future.done():
                self._running.append(sequence)

    def _claim_slots(self) -> list[Span]:
        """Extend each path over its sequence's tokens, as far as one pass and the cache allow."""
        spans = []
        rows = self._rows
        for sequence in self._running:  # `_preempt` may remove later ones from the list.
            path = sequence.path
            new: list[int] = []
            while path.length < len(sequence.tokens) and len(new) < rows:
                token = sequence.tokens[path.length]
                try:
                    if path.extend(token):
                        new.append(token)
                        sequence.call.computed += path.length <= sequence.prompt_length
                except CacheFull:
                    if sequence is self._running[-1]:
                        if not new:
                            self._preempt()
                        break
                    self._preempt()
            if new:
                spans.append(Span(new, path.slots, family=id(sequence.call)))
                rows -= len(new)
        return spans

    def _preempt(self) -> None:
        """Preempt the newest sequence. It later resumes from whatever is still cached."""
        youngest = self._running.pop()
        youngest.path.truncate(0)
        self._waiting.appendleft(youngest)
        self._max_running = max(len(self._running), 1)

    def _speculate(self, sequence: Sequence) -> list[int]:
        """Guess the next tokens from a cached earlier sample, and extend the path along them."""
        path = sequence.path
        guess: list[int] = []
        while path.tip.children and len(guess) < _LOOKAHEAD and path.length + 1 < sequence.longest:
            guess.append(next(iter(path.tip.children)))
            path.extend(guess[-1])
        return guess

    def _accept(self, sequence: Sequence, picked: list[int], guess: list[int]) -> None:
        """Append picked tokens up to the first that differs from the guess: later ones are void."""
        for token, guessed in zip(picked, [*guess, None], strict=True):
            sequence.append(token, self._vocabulary)
            if sequence.finished or token != guessed:
                break
        sequence.path.truncate(len(sequence.tokens) - 1)
