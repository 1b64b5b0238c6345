"""One sample as it grows, in tokens and in text."""

import random
from dataclasses import dataclass
from typing import Any

from stepmine.models.common import first_stop
from stepmine.models.torch.cache import CachePath
from stepmine.models.torch.call import SampleCall, ScoreCall, StatesCall
from stepmine.models.torch.sampling import Draw
from stepmine.schemas.errors import RequestRejected
from stepmine.schemas.records import Completion, Finish


class Vocabulary:
    def __init__(self, tokenizer: Any, end_tokens: frozenset[int]) -> None:
        self.end_tokens = end_tokens
        self._tokenizer = tokenizer
        # Some tokenizers drop a leading space, so a continuation is decoded behind a word.
        self._lead = tokenizer.encode("a", add_special_tokens=False)
        self._lead_length = len(self._decode(self._lead))

    def encode(self, prompt: str) -> list[int]:
        try:
            return list(self._tokenizer.encode(prompt, verbose=False))
        except (TypeError, ValueError):
            raise RequestRejected("The prompt is not valid Unicode.") from None

    def continuation(self, tokens: list[int]) -> str:
        return self._decode(self._lead + tokens)[self._lead_length :]

    def _decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))


@dataclass(eq=False)
class ReadText:
    """Text `index` of a call, which is only read: for its score, or for its hidden states."""

    call: ScoreCall | StatesCall
    index: int
    tokens: list[int]
    prompt_length: int
    """The result is taken from the tokens after these."""
    path: CachePath
    finished: bool = False


class Sequence:
    """Sample `index` of a call. Its text depends on the prompt and its seed alone."""

    def __init__(
        self, call: SampleCall, index: int, prompt: list[int], longest: int, path: CachePath
    ) -> None:
        self.call = call
        self.tokens = list(prompt)
        self.prompt_length = len(prompt)
        self.longest = longest
        self.path = path
        self.finished = False
        self._index = index
        self._random = random.Random(call.request.seed + index)
        self._uniforms: list[float] = []

    def draw(self, position: int) -> Draw:
        """The inputs for sampling the token at `position`. The path must reach the one before."""
        while len(self._uniforms) <= position - self.prompt_length:
            self._uniforms.append(self._random.random())
        request = self.call.request
        return Draw(
            int(self.path.slots[position - 1]),
            request.temperature,
            request.top_p,
            self._uniforms[position - self.prompt_length],
        )

    def append(self, token: int, vocabulary: Vocabulary) -> None:
        """Take the next token, and report to the call if it is the last."""
        self.tokens.append(token)
        generated = self.tokens[self.prompt_length :]
        text = vocabulary.continuation(generated)
        if found := first_stop(text, self.call.request.stop):  # It may be an end token too.
            self._finish(text[: found[0]], Finish.STOP, found[1])
        elif token in vocabulary.end_tokens:
            before = vocabulary.continuation(generated[:-1])
            if (marker := text[len(before) :].strip()) in self.call.request.run_past:
                self._finish(before, Finish.STOP, marker)
            else:
                self._finish(before, Finish.END)
        elif len(self.tokens) == self.longest:
            self._finish(text, Finish.LENGTH)

    def _finish(self, text: str, finish: Finish, stop: str | None = None) -> None:
        self.finished = True
        completion = Completion(text, finish, stop, len(self.tokens) - self.prompt_length)
        self.call.put(self._index, completion)
