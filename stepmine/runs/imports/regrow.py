"""Recorded steps grown into a tree by our own rules, with the recording in the policy's place.

Only what the model wrote is taken over. Each step is parsed and run as in a search.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from stepmine.formats import Written
from stepmine.pipelines.tools import Tools
from stepmine.schemas.job import Job
from stepmine.schemas.records import USABLE, Completion, SampleRequest
from stepmine.search.generator import SOLVE, Generator
from stepmine.search.tree import Node, Tree

MAX_STEPS = 256
"""The most steps in one solution."""


@dataclass(eq=False)
class Recorded:
    """A step that was written elsewhere, and those that followed it."""

    written: Written
    children: list[Self] = field(default_factory=list)
    node: Node | None = None
    """Set by `regrow`, unless it never came here: what stands for the step in the tree."""


R = TypeVar("R", bound=Recorded)


def all_steps(first_steps: Sequence[R]) -> list[R]:
    steps = list(first_steps)
    for step in steps:
        steps += step.children
    return steps


class _Playback:
    """A policy that returns what it was last handed."""

    def __init__(self) -> None:
        self.completions: list[Completion] = []

    async def sample(self, request: SampleRequest) -> list[Completion]:
        return self.completions


async def regrow(tree: Tree, first_steps: Sequence[Recorded], job: Job, tools: Tools) -> None:
    """Add steps to a tree, which may have some already, and give each its `node`.

    Siblings with the same text become one node, which takes over the continuations of them all.
    Nothing is added after a dropped step or an answer, and no rollout is ended.
    """
    playback = _Playback()
    whole_steps = job.policy.model_copy(update={"continues_turns": False})  # None is cut again.
    generator = Generator(playback, whole_steps, {SOLVE: tools.format.tuned_prompt}, tools.format)
    limits = job.search.model_copy(update={"max_depth": MAX_STEPS})
    expander = replace(tools, generators={"policy": generator}).expander(tree, limits, seed=0)
    queue = deque([(tree.root, first_steps)])
    while queue:
        parent, steps = queue.popleft()
        if parent.terminal or parent.depth >= MAX_STEPS or not steps:
            continue
        playback.completions = [step.written.completion for step in steps]
        following = defaultdict[Node, list[Recorded]](list)
        for step, node in zip(steps, await expander.sample(parent, len(steps)), strict=True):
            step.node = tree.nodes[node.duplicate_of or node.node_id]
            if node.status in USABLE:
                following[step.node] += step.children
        queue += following.items()
