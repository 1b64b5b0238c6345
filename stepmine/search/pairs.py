"""Choosing preference pairs from a finished tree."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from statistics import fmean

from stepmine.prompts.steps import code_of
from stepmine.schemas.records import Action, Verdict
from stepmine.search.source import syntax
from stepmine.search.tree import Node, Tree

KEEP = 2
"""How many of the best and of the worst are set against each other."""

_FIGURE = re.compile(r"(?<!Step )(?<![\d.])\d+(?:\.\d+)?")


class Contrast(StrEnum):
    """Whether a pair's sides really differ. All but SUBSTANCE are reasons to doubt its label."""

    SUBSTANCE = "substance"
    WORDING = "wording"  # The same code; or no code, and the same figures in the comments.
    SAME_EFFECT = "same_effect"  # Other code, which made the same values and output.
    ALSO_CORRECT = "also_correct"  # Correct trajectories made all that the rejected step made.


@dataclass(frozen=True, slots=True)
class Pair:
    kind: str
    chosen: Node
    rejected: Node
    chosen_q: float
    rejected_q: float
    contrast: Contrast = Contrast.SUBSTANCE


def leaf_counts(tree: Tree, leaves: Iterable[Node]) -> Counter[Node]:
    """How many of the leaves lie at or below each node."""
    return Counter(node for leaf in leaves for node in tree.lineage(leaf))


def mean_q(tree: Tree, leaf: Node) -> float | None:
    values = [q for step in tree.path(leaf) if (q := step.mean_reward) is not None]
    return fmean(values) if values else None


def undisputed(tree: Tree, verdict: Verdict) -> list[Node]:
    return [leaf for leaf in tree.leaves(verdict) if not leaf.disputed]


def correct_values(tree: Tree) -> set[str]:
    """The digest of every value that a correct trajectory made."""
    steps = leaf_counts(tree, undisputed(tree, Verdict.CORRECT))
    return {digest for step in steps for digest in step.effect or ()}


def step_pairs(tree: Tree) -> Iterator[Pair]:
    """Under each prefix, the best steps that led to a correct answer against the worst that led
    to a wrong one. A disputed answer counts as neither."""
    correct = leaf_counts(tree, undisputed(tree, Verdict.CORRECT))
    wrong = leaf_counts(tree, undisputed(tree, Verdict.WRONG))
    sound = correct_values(tree)
    for parent in tree.nodes:
        if correct[parent] and wrong[parent]:
            for (chosen, high), (rejected, low) in _extremes(
                (child for child in parent.children if correct[child]),
                (child for child in parent.children if wrong[child]),
                lambda child: child.mean_reward,
            ):
                if high > low:
                    yield Pair(
                        "step", chosen, rejected, high, low, contrast(chosen, rejected, sound)
                    )


def final_pairs(tree: Tree) -> Iterator[Pair]:
    """The best correct trajectories against the worst wrong ones, by mean Q.

    A wrong answer is wrong whatever the code printed, so here it may be a disputed one.
    """
    for (chosen, high), (rejected, low) in _extremes(
        undisputed(tree, Verdict.CORRECT),
        tree.leaves(Verdict.WRONG),
        lambda leaf: mean_q(tree, leaf),
    ):
        yield Pair("final", chosen, rejected, high, low)


def _extremes(
    good: Iterable[Node], bad: Iterable[Node], value: Callable[[Node], float | None]
) -> Iterator[tuple[tuple[Node, float], tuple[Node, float]]]:
    """Each of the highest of `good` with each of the lowest of `bad`.

    Ties go to the node with more visits, then to the earlier one.
    """

    def ranked(nodes: Iterable[Node], sign: int) -> list[tuple[Node, float]]:
        valued = [(node, q) for node in nodes if (q := value(node)) is not None]
        return sorted(valued, key=lambda item: (sign * item[1], -item[0].visits))[:KEEP]

    return product(ranked(good, -1), ranked(bad, 1))


def contrast(chosen: Node, rejected: Node, sound: set[str]) -> Contrast:
    """Compare two sibling steps, given the tree's `correct_values`."""
    if Action.ANSWER in (chosen.action, rejected.action):
        return Contrast.SUBSTANCE
    first, second = code_of(chosen.text), code_of(rejected.text)
    if syntax(first) == syntax(second):
        if syntax(first) or set(_FIGURE.findall(first)) == set(_FIGURE.findall(second)):
            return Contrast.WORDING
    elif rejected.effect is not None and rejected.effect == chosen.effect:
        return Contrast.SAME_EFFECT
    elif rejected.effect and sound.issuperset(rejected.effect):
        return Contrast.ALSO_CORRECT
    return Contrast.SUBSTANCE
