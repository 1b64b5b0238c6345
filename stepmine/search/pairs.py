"""Choosing preference pairs from a finished tree."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from statistics import fmean

from stepmine.schemas.records import Verdict
from stepmine.search.evidence import Contrast, Evidence, leaf_counts, undisputed
from stepmine.search.tree import Node, Tree

KEEP = 2
"""How many of the best and of the worst are set against each other."""


@dataclass(frozen=True, slots=True)
class Pair:
    kind: str
    chosen: Node
    rejected: Node
    chosen_q: float
    rejected_q: float
    contrast: Contrast = Contrast.SUBSTANCE


def mean_q(tree: Tree, leaf: Node) -> float | None:
    values = [q for step in tree.path(leaf) if (q := step.mean_reward) is not None]
    return fmean(values) if values else None


def step_pairs(tree: Tree) -> Iterator[Pair]:
    """Under each prefix, the best steps that led to a correct answer against the worst that led
    to a wrong one. A disputed answer counts as neither."""
    evidence = Evidence(tree)
    correct = evidence.correct
    wrong = leaf_counts(tree, undisputed(tree, Verdict.WRONG))
    for parent in tree.nodes:
        if correct[parent] and wrong[parent]:
            for (chosen, high), (rejected, low) in _extremes(
                (child for child in parent.children if correct[child]),
                (child for child in parent.children if wrong[child]),
                lambda child: child.mean_reward,
            ):
                if high > low:
                    yield Pair(
                        "step", chosen, rejected, high, low, evidence.contrast(chosen, rejected)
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
