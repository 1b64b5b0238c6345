"""What the search needs of its tools. Implementations retry their own faults, then raise."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from stepmine.schemas.records import (
    Completion,
    Execution,
    SampleRequest,
    ScoreRequest,
    Step,
    Verdict,
)

if TYPE_CHECKING:
    import numpy as np


class Policy(Protocol):
    async def sample(self, request: SampleRequest) -> list[Completion]:
        """Return `request.n` completions, in seed order.

        Raises PromptTooLong, RequestRejected or PolicyUnavailable.
        """


class Introspective(Protocol):
    """A policy that shows its hidden states."""

    async def hidden_states(self, prompt: str, draft: str) -> "np.ndarray":
        """For each layer that it was opened with, the mean over the draft's tokens.

        An empty draft has the prompt's last token. Raises as `Policy.sample` does.
        """


@runtime_checkable
class Replicated(Protocol):
    """A policy that may have several endpoints."""

    def exclude(self, endpoint: str) -> bool:
        """Send an endpoint no more requests. False if no other could take them."""


class RewardModel(Protocol):
    async def score(self, request: ScoreRequest) -> list[float]:
        """Return a score from -1 to 1 for each text. Raises as `Policy.sample` does."""


class Sandbox(Protocol):
    async def run(self, steps: Sequence[str]) -> Execution:
        """Run the Python sources in order in one fresh namespace, and report on the last.

        Bad code is a status. A fault of the sandbox itself raises SandboxUnavailable.
        """


class Grader(Protocol):
    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict:
        """Judge a prediction against golds, of which any one is right.

        An empty prediction is NO_ANSWER. Raises GraderUnavailable.
        """

    async def same(self, first: str, second: str) -> bool:
        """Whether two predictions are shown to be the same answer. Symmetric; False in doubt."""


def grader_for(grader: Grader, question: str) -> Grader:
    """The grader of one problem. One that reads questions returns it from `for_question`."""
    for_question: Callable[[str], Grader] | None = getattr(grader, "for_question", None)
    return for_question(question) if for_question else grader


class Task(Grader, Protocol):
    """What counts as a right answer. During a search, only `grade` is shown a gold."""

    def open(self) -> AbstractAsyncContextManager[object]:
        """Start what `grade` and `same` need. It is entered once, before they are called."""
        return nullcontext()

    def gold(self, text: str) -> str:
        """An imported row's answer, as it is to be stored. ValueError rejects the row."""
        return text

    @abstractmethod
    def answer(self, steps: Sequence[Step]) -> str | None:
        """The answer that a finished solution gives, if any."""

    @abstractmethod
    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict:
        """As `Grader.grade`. Say WRONG only when sure: it makes a rejected example."""

    async def same(self, first: str, second: str) -> bool:
        return first == second
