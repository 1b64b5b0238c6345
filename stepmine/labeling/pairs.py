"""Choosing preference pairs from a finished tree."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from statistics import fmean

from stepmine.schemas.records import Verdict
from stepmine.search.evidence import KEEP, Contrast, Evidence, leaf_counts, undisputed
from stepmine.search.tree import Node, Tree

_HIGHEST, _LOWEST = -1, 1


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


def step_pairs(tree: Tree, evidence: Evidence | None = None) -> Iterator[Pair]:
    """Under each prefix, the best steps that led to a correct answer against the worst that led
    to a wrong one. A disputed answer counts as neither."""
    evidence = evidence or Evidence(tree)
    wrong = leaf_counts(tree, undisputed(tree, Verdict.WRONG))
    for parent in tree.nodes:
        if evidence.correct[parent] and wrong[parent]:
            failed = [child for child in parent.children if wrong[child]]
            yield from _sibling_pairs(evidence, parent, failed)


def _sibling_pairs(evidence: Evidence, parent: Node, failed: Iterable[Node]) -> Iterator[Pair]:
    succeeded = (child for child in parent.children if evidence.correct[child])
    best = _top(succeeded, _HIGHEST, _step_q, evidence.is_doubtful)

    def doubts(step: Node) -> int:
        return sum(evidence.likeness(chosen, step) is not Contrast.SUBSTANCE for chosen, _ in best)

    for (chosen, high), (rejected, low) in product(best, _top(failed, _LOWEST, _step_q, doubts)):
        if high > low:
            yield Pair("step", chosen, rejected, high, low, evidence.contrast(chosen, rejected))


def final_pairs(tree: Tree, evidence: Evidence | None = None) -> Iterator[Pair]:
    """The best correct trajectories against the worst wrong ones, by mean Q.

    A wrong answer is wrong whatever the code printed, so here it may be a disputed one.
    """
    evidence, value = evidence or Evidence(tree), partial(mean_q, tree)
    best = _top(evidence.correct_leaves, _HIGHEST, value, evidence.is_doubtful)
    worst = _top(tree.leaves(Verdict.WRONG), _LOWEST, value, evidence.printed_nothing)
    for (chosen, high), (rejected, low) in product(best, worst):
        yield Pair("final", chosen, rejected, high, low, evidence.final_contrast(chosen, rejected))


def _step_q(step: Node) -> float | None:
    return step.mean_reward


def _top(
    nodes: Iterable[Node],
    sign: int,
    value: Callable[[Node], float | None],
    doubts: Callable[[Node], int],
) -> list[tuple[Node, float]]:
    """The highest or the lowest nodes, with their values.

    Ties go to the node with fewer doubts, so that it is not crowded out by ones that a recipe will
    drop; then to the one with more visits; then to the earlier.
    """

    def rank(item: tuple[Node, float]) -> tuple[float, ...]:
        node, q = item
        return sign * q, doubts(node), -node.visits, node.node_id

    return sorted(((n, q) for n in nodes if (q := value(n)) is not None), key=rank)[:KEEP]
