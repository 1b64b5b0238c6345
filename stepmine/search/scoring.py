"""A reward model's scores of steps, and one score of a solution from them."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

from stepmine.concurrency import together
from stepmine.formats import Format
from stepmine.formats.templates import QUESTION, render
from stepmine.schemas.errors import PromptTooLong
from stepmine.schemas.protocols import RewardModel
from stepmine.schemas.records import Aggregation, ScoreRequest, Step
from stepmine.search.tree import Node, Tree

AGGREGATIONS: dict[Aggregation, Callable[[Sequence[float]], float]] = {
    "product": math.prod,
    "min": min,
    "last": lambda scores: scores[-1],
    "mean": fmean,
}


async def set_priors(
    tree: Tree, nodes: Sequence[Node], model: RewardModel, format: Format, affinity: str
) -> None:
    """Score each node in the prompt that exports give it. One beyond the context gets no prior."""
    if not nodes:
        return
    question, passages = tree.question, tree.passages
    request = ScoreRequest(
        texts=tuple(render(format.tuned_prompt, question, tree.text(n), passages) for n in nodes),
        affinity=affinity,
        question=render(QUESTION, question, passages=passages),
        steps=tuple(tuple(plain_step(e.step) for e in tree.path(node) if e.step) for node in nodes),
    )
    try:
        priors = await model.score(request)
    except PromptTooLong:
        if half := len(nodes) // 2:
            halves = nodes[:half], nodes[half:]
            await together(set_priors(tree, part, model, format, affinity) for part in halves)
        return
    for node, prior in zip(nodes, priors, strict=True):
        node.prior = prior


def plain_step(step: Step) -> str:
    """With no format's markers."""
    output = "" if step.output is None else f"\nOutput: {step.output}"
    return "\n".join(filter(None, (step.thinking, f"{step.reasoning}{step.code}{output}".strip())))


def step_scores(tree: Tree, node: Node) -> list[float]:
    """The scored steps' priors, moved to 0 to 1. For a PRM these are its probabilities.

    There are none if the last step has none: a solution is not judged by its beginning.
    """
    priors = [step.prior for step in tree.path(node)] if node.prior is not None else []
    return [(1 + prior) / 2 for prior in priors if prior is not None]


def solution_score(tree: Tree, node: Node, aggregation: Aggregation) -> float:
    """From 0 to 1. What is too long for the reward model gets 0."""
    scores = step_scores(tree, node)
    return AGGREGATIONS[aggregation](scores) if scores else 0.0
