"""One tree as rStar saved it: a map from tags (`0`, `0.1`, `0.1.3`) to the states of its nodes."""

import re
from dataclasses import dataclass
from typing import Any

from stepmine.formats.rstar import recorded_step
from stepmine.problems.rows import Reason, Rejection
from stepmine.runs.imports.regrow import Recorded

_TAG = re.compile(r"0(?:\.[1-9][0-9]{0,8})*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DEPTH_LIMIT = "within limited steps"  # From the message that stands in for an answer there.


@dataclass(eq=False)
class RstarStep(Recorded):
    """A step of an rStar tree. Its text is the model's; all else is only rStar's claim."""

    at_depth_limit: bool = False
    accepted: bool | None = None
    """Whether rStar's grader took its answer for correct, if that can be told."""


def read_tree(states: Any) -> RstarStep:
    """The root of the tree in a line's `rstar` member. Raises Rejection if it is not whole."""
    if not isinstance(states, dict) or "0" not in states:
        raise Rejection(Reason.BROKEN, "it has no tree: `rstar` must map tags, from `0`, to steps")
    steps: dict[str, RstarStep] = {}
    for tag in sorted(filter(_TAG.fullmatch, states), key=lambda t: [*map(int, t.split("."))]):
        steps[tag] = _read_step(tag, states[tag])
        if parent := tag.rpartition(".")[0]:
            if parent not in steps:
                raise Rejection(Reason.BROKEN, f"its tree has step {tag} and no step {parent}")
            steps[parent].children.append(steps[tag])
    if len(steps) == 1:
        raise Rejection(Reason.BROKEN, "its tree has no steps")
    return steps["0"]


def _read_step(tag: str, state: Any) -> RstarStep:
    if not isinstance(state, dict) or not isinstance(text := state.get("text"), str):
        raise Rejection(Reason.BROKEN, f"step {tag} of its tree has no `text`")
    if _SURROGATE.search(text):
        raise Rejection(Reason.BROKEN, f"step {tag} of its tree holds bytes that are not text")
    # With the gold at hand, rStar grades an answer once and leaves the reward as its Q.
    is_graded = state.get("visit_count") == 1 and state.get("q_value") in (1, -1)
    return RstarStep(
        recorded_step(text, is_first=tag.count(".") == 1),
        at_depth_limit=_DEPTH_LIMIT in str(state.get("final_answer")),
        accepted=state["q_value"] == 1 if is_graded else None,
    )
