"""What the search needs of its tools. Implementations retry their own faults, then raise."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from stepmine.schemas.records import (
    Completion,
    Execution,
    Grade,
    Problem,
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


class ProblemGrader(Protocol):
    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict | Grade:
        """As `Grader.grade`. To give a score as well, return `Grade(verdict, reward=...)`."""

    async def same(self, first: str, second: str) -> bool:
        """As `Grader.same`."""


def as_grade(result: Verdict | Grade) -> Grade:
    return result if isinstance(result, Grade) else Grade(Verdict(result))


class Task(ProblemGrader, Protocol):
    """What counts as a right answer. During a search, only `grade` is shown a gold."""

    compares_answers: bool = True
    """Whether `same` can tell that two answers are one. Votes need that."""
    answer_is_printed: bool = True
    """Whether a solution's code is meant to print its answer, and can be checked against it."""
    instruction: str | None = None
    """How to give the answer, in place of a built-in prompt's sentence that asks for a box."""
    defaults: Mapping[str, Any] = {}
    """Defaults of the job that differ in this task, by their dotted keys."""

    def open(self) -> AbstractAsyncContextManager[object]:
        """Start what `grade` and `same` need. It is entered once, before they are called."""
        return nullcontext()

    def gold(self, text: str) -> str:
        """An imported row's answer, as it is to be stored. ValueError rejects the row."""
        return text

    @abstractmethod
    def answer(self, steps: Sequence[Step]) -> str | None:
        """The answer that a finished solution gives, if any."""

    def for_problem(self, problem: Problem) -> ProblemGrader:
        """What grades this problem's answers, for a task that must know more than its golds."""
        return self

    @abstractmethod
    async def grade(self, golds: Sequence[str], predicted: str) -> Verdict | Grade:
        """As `ProblemGrader.grade`. Say WRONG only when sure: it makes a rejected example."""

    async def same(self, first: str, second: str) -> bool:
        return first == second


@runtime_checkable
class RowReader(Protocol):
    """A task whose golds are no short texts, and which reads them from an imported row itself."""

    question_columns: tuple[str, ...]
    gold_columns: tuple[str, ...]
    """The names to look for, the likeliest first. With none, the importer's own are tried."""

    def read(self, question: str, gold: Any, row: Mapping[str, Any]) -> tuple[str, str]:
        """The question to ask and the gold to store. ValueError rejects the row."""
