"""Values that pass between the search and its tools."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

Row = dict[str, Any]
Rows = dict[str, list[Row]]
"""Rows by the name of their table."""
Message = dict[str, Any]
"""One message of a chat, as transformers' chat templates take it."""


class Verdict(StrEnum):
    """How a predicted answer compares with the gold. Only WRONG may make a rejected example."""

    CORRECT = "correct"
    WRONG = "wrong"  # Shown to differ.
    UNDECIDED = "undecided"
    NO_ANSWER = "no_answer"
    TIMEOUT = "timeout"
    BAD_GOLD = "bad_gold"


class Action(StrEnum):
    """What a node of the tree holds."""

    ROOT = "root"  # Nothing: the question alone.
    STEP = "step"  # Code, with more to follow.
    RUN = "run"  # The last code of a block, and the block's output.
    ANSWER = "answer"  # The sentence with the boxed answer.
    # In a model's own format.
    THINK = "think"  # All its thinking before it replies.
    TEXT = "text"  # Words: a paragraph, or a turn that calls no tool.
    CELL = "cell"  # Code that runs as a notebook cell, with its output and any words before it.
    # In prose: mutual reasoning's A1 to A5.
    LINE = "line"  # One more step.
    REST = "rest"  # All remaining steps.
    SUBQUESTION = "subquestion"  # The next sub-question, and its answer.
    REANSWER = "reanswer"  # That answer again, worked out.
    REPHRASE = "rephrase"  # The question as a list of conditions.
    # Evidence on the answer above it, and no step of any solution.
    VOTE = "vote"  # Another sample of that answer.
    CHECK = "check"  # The solution as the discriminator finished it.

    @property
    def is_code(self) -> bool:
        """Whether it is a step of a solution that is one Python program."""
        return self in (Action.STEP, Action.RUN, Action.ANSWER)


class Status(StrEnum):
    """Whether a candidate step was kept, or why it was dropped."""

    OK = "ok"
    # Set by the sandbox.
    SYNTAX_ERROR = "syntax_error"
    EXCEPTION = "exception"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    TOO_MUCH_OUTPUT = "too_much_output"
    KILLED = "killed"
    # Set by the search.
    TRUNCATED = "truncated"
    MALFORMED = "malformed"
    DUPLICATE = "duplicate"


USABLE = (Status.OK, Status.DUPLICATE)
"""A step with any other status is dropped."""


def drop_cause(status: str, error: str | None) -> str:
    """Why a step was dropped, in one word: the type of its exception, or else its status."""
    return error.partition(":")[0][:60] if status == Status.EXCEPTION and error else str(status)


@dataclass(frozen=True, slots=True)
class Step:
    """One piece of a solution, as data. A format reads it from text, and renders it as text."""

    action: Action
    reasoning: str = ""
    code: str = ""
    output: str | None = None
    """What the code block that ends here printed. It is always the sandbox's."""
    is_last: bool = False
    """Whether the solution ends here."""
    answer: str | None = None
    """Set by a format that has its own way to state the answer. Else the task finds it."""
    thinking: str = ""
    """What a thinking model wrote before its reply. No answer is taken from it."""


@dataclass(frozen=True, slots=True)
class Grade:
    """What a verifier makes of a solution."""

    verdict: Verdict
    printed_verdict: Verdict | None = None
    """The verdict on what its code printed."""
    printed_agrees: bool | None = None
    """Whether the answer was shown to equal that output, or to be among the values printed."""
    printed_as: str | None = None
    """That value, as it was printed."""
    reward: float | None = None
    """From -1 to 1, if the solution has a score. Else its verdict gives the reward."""


@dataclass(frozen=True, slots=True)
class Execution:
    """The result of the last step of a program."""

    status: Status
    stdout: str = ""
    """What the last step printed. Earlier steps' prints are left out."""
    error: str = ""
    """One line on why the status is not OK, such as `NameError: name 'x' is not defined`."""
    variables: Mapping[str, str | None] | None = None
    """Each global the program made, with a digest of its value; None if the state is unknown.

    Equal digests mean that later code cannot tell the values apart, whatever their names. A value
    that cannot be digested cheaply and soundly (an iterator, a huge array) has None.
    """


def opening_messages(system: str | None, user: str) -> list[Message]:
    """How the search opens a chat, and so how its exports do."""
    first = [{"role": "system", "content": system}] if system else []
    return [*first, {"role": "user", "content": user.rstrip()}]


@dataclass(frozen=True, slots=True)
class Chat:
    """A prompt as messages, with the JSON schemas of the tools that the model may call."""

    messages: tuple[Message, ...]
    tools: tuple[Mapping[str, Any], ...] = ()

    @property
    def continues_turn(self) -> bool:
        """Whether the model is to go on with a message that it has begun."""
        return bool(self.messages[-1]["role"] == "assistant")


@dataclass(frozen=True, slots=True)
class SampleRequest:
    """A request for `n` continuations of a text prompt. Sample `i` is drawn with `seed + i`."""

    prompt: str
    seed: int
    """From 0 to 2**62."""
    max_tokens: int
    n: int = 1
    temperature: float = 1.0
    top_p: float = 1.0
    stop: tuple[str, ...] = ()
    """At most four strings."""
    affinity: str = ""
    """Requests with the same value share a prefix, and should meet the same cache."""
    fallback_stop: tuple[str, ...] = ()
    """Some of `stop`, for a server that does not say which string matched.

    The others then stay in its text, where they can be found.
    """
    chat: Chat | None = None
    """With `policy.api: chat`, what the model is given in place of `prompt`."""
    run_past: tuple[str, ...] = ()
    """Markers that are no stops here. A model may still have one as an end token, and it is then
    reported as the `stop`."""
    markers: tuple[str, ...] = ()
    """All that the format has. They may be special tokens, and must be kept in the text."""


@dataclass(frozen=True, slots=True)
class ScoreRequest:
    """Texts to score, each a rendered question with the steps so far."""

    texts: tuple[str, ...]
    affinity: str = ""
    question: str = ""
    steps: tuple[tuple[str, ...], ...] = ()
    """With `question`, each text as steps with no markers, for a model with its own layout."""


class Finish(StrEnum):
    """Why a completion ended."""

    STOP = "stop"  # A stop string.
    END = "end"  # The model's end-of-text token.
    LENGTH = "length"  # `max_tokens`, or the end of the context.


@dataclass(frozen=True, slots=True)
class Completion:
    """One continuation.

    Token counts sum to the request's totals. The prompt is counted once, on the first completion.
    """

    text: str
    """Without the stop string. Special tokens stay in, but for the end-of-text token."""
    finish: Finish
    stop: str | None = None
    """The string that matched. None with Finish.STOP: the server does not say what stopped it."""
    generated_tokens: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that came from the prefix cache."""
    endpoint: str = field(default="", compare=False)
    """The server that wrote it. Empty for a model in the worker's own process."""
    thinking: str = ""
    """Set if the server gave it apart from the text."""
    call: str | None = None
    """The arguments of the first tool call, as JSON, if the server gave it apart from the text."""


@dataclass(frozen=True, slots=True)
class Problem:
    """A problem as a worker gets it. The search is given the question alone."""

    problem_id: str
    question: str
    answers: tuple[str, ...]
    """Any one of these is right."""
    failed_before: bool = False
    family_id: str = ""
    """The question that this one rewrites, else its own id."""
    details: str = "{}"
    """What a reward function is told of its row, as JSON: see `problem_tables.DETAILS`."""


Aggregation = Literal["product", "min", "last", "mean"]
"""How a reward model's scores of steps become one score of a solution."""


@dataclass(frozen=True, slots=True)
class Selection:
    """How a run chooses an answer from a finished tree. Its manifest keeps this for regrading."""

    method: str
    n: int
    """The method's budget: samples, beam width, trajectories or rollouts."""
    selector: str
    """The method's own rule. Every other rule that the tree allows is stored beside it."""
    aggregations: tuple[Aggregation, ...] = ()
    """Those that the reward model supports, the run's own first."""
    votes: bool = True
    """Whether the task can tell which answers are the same, so that they can be counted."""


@dataclass(frozen=True, slots=True)
class Passage:
    passage_id: str
    text: str
    score: float
