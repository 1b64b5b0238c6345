"""Whether a model really tried a problem, judged from the rows of its steps."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.schemas.records import USABLE, Action, Row, Status, Verdict, drop_cause

SOUND_SHARE = 0.1
"""A model is broken if no more than this share of its steps, or of its problems, is usable."""

_SAMPLE_CHARS = 200
_DEPTH_LIMIT, _TOKEN_BUDGET, _MISSING_LIBRARY = "max_depth", "token_budget", "ModuleNotFoundError"
_IDLE, _NO_RESULT = "idle_steps", "no_result"
_FOLLOW_THE_PROMPT = (
    "Check that the model can follow the prompt: `policy.prompt: tuned` is only for a model "
    "trained on exports, and a chat model may need policy.chat_template. A server must leave "
    "special tokens in the text, and must not end a sample at a marker without naming it."
)
_REMEDIES = {
    Status.TRUNCATED: "If the text is a good step, raise policy.max_step_tokens or the length of "
    f"the model's context, or shorten the prompt. If not: {_FOLLOW_THE_PROMPT}",
    Status.TIMEOUT: "If the code is good, raise sandbox.timeout_seconds.",
    Status.MEMORY: "If the code is good, raise sandbox.memory_mb.",
    _MISSING_LIBRARY: "The sandbox lacks that library. Install it and list it in "
    "sandbox.packages, or use a prompt (policy.prompt_file) that asks for those that it always "
    "has: the standard library, sympy, numpy, scipy and mpmath.",
    _DEPTH_LIMIT: "If the steps are good, raise search.max_depth.",
    _NO_RESULT: "If the solution is good, but its answer is not in \\boxed{}, give the model an "
    f"example in policy.prompt_file. If not: {_FOLLOW_THE_PROMPT}",
    _TOKEN_BUDGET: "Raise search.token_budget.",
}
_NO_TRY = (Status.MALFORMED, Status.TRUNCATED, _MISSING_LIBRARY, _TOKEN_BUDGET, _IDLE, _NO_RESULT)
"""Causes that say nothing of how hard the problem is."""


@dataclass(frozen=True)
class Failure:
    """Why a path gave no whole solution."""

    cause: str
    error: str
    text: str
    """What the model wrote there."""

    @classmethod
    def of(cls, step: Row) -> "Failure":
        if step["action"] == Action.CHECK:
            return cls(Status.MALFORMED, "The discriminator stated no answer.", step["text"])
        return cls(drop_cause(step["status"], step["error"]), step["error"], step["text"])


@dataclass(frozen=True)
class Effort:
    """What one endpoint did on one problem."""

    failures: Sequence[Failure]
    has_usable: bool
    """Over SOUND_SHARE of its steps were usable."""
    is_sound: bool
    """Those steps led to an answer or to code that failed."""

    @property
    def is_real_try(self) -> bool:
        """Whether it is sound, or failed mostly by errors that a capable model makes too."""
        return self.is_sound or _are_mistakes(self.failures)


def efforts(nodes: Sequence[Row]) -> dict[str, Effort]:
    """Each endpoint's part in a problem's trees. Steps that were read from storage have none."""
    if not nodes:
        return {}
    is_answered = any(map(_is_whole_solution, nodes))
    at_dead_ends = [] if is_answered else _dead_ends(nodes)
    raised = [each for each in at_dead_ends if each.cause != _DEPTH_LIMIT]
    is_tried = is_answered or _are_mistakes(raised)
    written = defaultdict(list)
    for node in nodes:
        if node["endpoint"] is not None:
            written[node["endpoint"]].append(node)
    found = {}
    for endpoint, steps in written.items():
        dropped = [Failure.of(step) for step in steps if not _is_usable(step)]
        has_usable = len(dropped) < (1 - SOUND_SHARE) * len(steps)
        failures = at_dead_ends if has_usable or not dropped else dropped
        found[endpoint] = Effort(failures, has_usable, is_sound=is_tried and has_usable)
    return found


def explain(failures: Sequence[Failure]) -> str:
    """The commonest cause, a sample of what the model wrote, and the remedy."""
    ((cause, _),) = Counter(each.cause for each in failures).most_common(1)
    first = next(each for each in failures if each.cause == cause)
    sample = repr(first.text[:_SAMPLE_CHARS]) + "..." * (len(first.text) > _SAMPLE_CHARS)
    remedy = _REMEDIES.get(cause, _FOLLOW_THE_PROMPT)
    error = first.error.removeprefix(f"{cause}: ")
    return f"The main cause is {cause}: {error}\nThe model wrote: {sample}\n{remedy}"


def _is_usable(step: Row) -> bool:
    return step["status"] in USABLE and (step["action"] != Action.CHECK or bool(step["answer"]))


def _is_whole_solution(end: Row) -> bool:
    """Whether a rollout ended here with an answer that is right, or that its code had a part in."""
    is_backed = (
        end["printed"] or not Action(end["action"]).is_code or end["verdict"] == Verdict.CORRECT
    )
    return bool(end["rollouts_ended"] and end["answer"] and is_backed)


def _are_mistakes(failures: Sequence[Failure]) -> bool:
    """Whether most are errors in real code. Syntax errors are left out: they may be prose."""
    causes = [each.cause for each in failures if each.cause != Status.SYNTAX_ERROR]
    return bool(causes) and 2 * sum(cause in _NO_TRY for cause in causes) <= len(causes)


def _dead_ends(nodes: Sequence[Row]) -> list[Failure]:
    """What ended the rollouts of trees that hold no whole solution."""
    dropped = defaultdict(list)
    for node in nodes:
        if not _is_usable(node):
            dropped[node["tree"], node["parent_id"]].append(Failure.of(node))
    effects = [node["effect"] for node in nodes if node["status"] == Status.OK]
    too_deep = _DEPTH_LIMIT, "No solution ended within the most steps allowed."
    if 2 * effects.count([]) > len(effects):
        too_deep = _IDLE, "No solution ended, and most steps computed nothing new."
    no_result = _NO_RESULT, "A solution ended with no answer, or its code printed nothing."
    failures = [
        failure
        for node in nodes
        if node["rollouts_ended"]
        for failure in dropped[node["tree"], node["node_id"]]
        or [Failure(*(no_result if node["terminal"] else too_deep), node["text"])]
    ]
    unfinished = "The tokens were spent before any rollout ended."
    return failures or [Failure(_TOKEN_BUDGET, unfinished, nodes[-1]["text"])]
