"""What passes between the event loop and the engine's thread."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace

from stepmine.schemas.records import Completion, SampleRequest


@dataclass(eq=False)
class Call:
    """A request, and the future that its caller may cancel at any time."""

    request: SampleRequest
    future: Future[list[Completion]] = field(default_factory=Future)
    computed: int = 0
    """Prompt tokens that the cache lacked."""
    _completions: dict[int, Completion] = field(default_factory=dict)

    def complete(self, index: int, completion: Completion, prompt_tokens: int) -> None:
        self._completions[index] = completion
        if len(self._completions) == self.request.n:
            first, *rest = (self._completions[i] for i in range(self.request.n))
            cached = max(prompt_tokens - self.computed, 0)
            first = replace(first, prompt_tokens=prompt_tokens, cached_tokens=cached)
            with suppress(InvalidStateError):
                self.future.set_result([first, *rest])

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)
