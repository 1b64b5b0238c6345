"""What a tree shows about its steps, beyond their Q-values.

Rewards alone mislead in two ways. A right step is blamed for an error after it, and a wrong step is
credited when a second error cancels it. The values that the steps computed expose much of both.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from itertools import filterfalse

from stepmine.schemas.records import Action, Verdict
from stepmine.search.source import computes, constants, figures, stated_figures, syntax
from stepmine.search.tree import Node, Tree
from stepmine.search.working import Working

KEEP = 2
"""How many of the best steps and of the worst are set against each other in pairs."""

_BACKERS = 2


class Contrast(StrEnum):
    """Whether a pair's sides really differ. All but SUBSTANCE and THINKING put it in doubt."""

    SUBSTANCE = "substance"
    WORDING = "wording"  # The same code; or no code, and the same figures in the comments.
    SAME_EFFECT = "same_effect"  # Other code, which made the same values and output.
    ALSO_CORRECT = "also_correct"  # The rejected step, or the next, retraces a correct one.
    FLUKE = "fluke"  # Each correct trajectory through the chosen step has an outvoted step.
    NO_OUTPUT = "no_output"  # The rejected side's code printed nothing, so its answer is a guess.
    THINKING = "thinking"  # They differ, but thinking may correct itself: it is no first error.


def leaf_counts(tree: Tree, leaves: Iterable[Node]) -> Counter[Node]:
    """How many of the leaves lie at or below each node."""
    return Counter(node for leaf in leaves for node in tree.lineage(leaf))


def undisputed(tree: Tree, verdict: Verdict) -> list[Node]:
    return [leaf for leaf in tree.leaves(verdict) if not leaf.disputed]


def _numbers(step: Node) -> frozenset[complex]:
    return constants(step.code)


def _thinks(step: Node) -> bool:
    return bool(step.step and step.step.thinking)


def _prose_likeness(chosen: Node, rejected: Node) -> Contrast:
    """A step in words differs in substance only if it answers, or has a number of its own."""
    differs = rejected.terminal or figures(rejected.text) - figures(chosen.text)
    return (
        Contrast.SUBSTANCE if differs and rejected.action != Action.REPHRASE else Contrast.WORDING
    )


class Evidence:
    """Holds for the tree as it is now; make another when the tree has grown."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._votes: dict[Node, tuple[int, int] | None] = {}
        self.correct_leaves = undisputed(tree, Verdict.CORRECT)
        self.correct = leaf_counts(tree, self.correct_leaves)

    @cached_property
    def reliable(self) -> Counter[Node]:
        """Like `correct`, but counting only trajectories with no outvoted step."""
        leaves = (
            leaf
            for leaf in self.correct_leaves
            if not any(map(self.is_outvoted, self._tree.path(leaf)))
        )
        return leaf_counts(self._tree, leaves)

    def is_fluke(self, node: Node) -> bool:
        """Whether correct trajectories pass through a node, and each has an outvoted step."""
        return bool(self.correct[node]) and not self.reliable[node]

    def has_unused_step(self, leaf: Node) -> bool:
        """Whether a correct solution calculates something that its answer does not rest on."""
        return leaf in self._with_unused_step

    def is_doubtful(self, node: Node) -> bool:
        """Whether each correct trajectory through a node is a fluke, or has an unused step."""
        return not self._clean[node]

    @cached_property
    def _with_unused_step(self) -> set[Node]:
        leaves = self._tree.leaves(Verdict.CORRECT)
        return {leaf for leaf in leaves if Working.of(self._tree, leaf).unused}

    @cached_property
    def _clean(self) -> Counter[Node]:
        leaves = (leaf for leaf in self.correct_leaves if self.reliable[leaf])
        return leaf_counts(self._tree, filterfalse(self.has_unused_step, leaves))

    def is_unbacked(self, step: Node) -> bool:
        """Whether a step uses a constant that is not in the question, and too few siblings reach
        its result: fewer than two, or fewer than a third of them."""
        backers, voters = self._vote(step) or (_BACKERS, 0)
        return backers < _BACKERS or 3 * backers < voters

    def is_outvoted(self, step: Node, quorum: int = 2) -> bool:
        """Whether a step is unbacked, and most of `quorum` or more siblings reach other results."""
        backers, voters = self._vote(step) or (0, 0)
        return voters >= quorum and 2 * backers < voters and self.is_unbacked(step)

    def _vote(self, step: Node) -> tuple[int, int] | None:
        """How many siblings reach a step's result in one or two steps, and how many have one.

        None unless the step uses a number that is not in the question, an earlier step or a sibling
        that disagrees. A rare result alone shows little: on a hard problem the right step is rare.
        """
        if step not in self._votes:
            self._votes[step] = self._count(step)
        return self._votes[step]

    def _count(self, step: Node) -> tuple[int, int] | None:
        if step.action is not Action.STEP or not step.effect:
            return None
        if not (new := _numbers(step) - self._tree.givens):
            return None
        voters = [c for c in self._candidates[step.parent_id] if c.effect and c is not step]
        against = [voter for voter in voters if not self._reaches(voter, step.effect[-1])]
        if not new.difference(*map(_numbers, self._tree.path(step)[:-1] + against)):
            return None
        return len(voters) - len(against), len(voters)

    def _reaches(self, step: Node, value: str) -> bool:
        return any(value in (each.effect or ()) for each in (step, *self._candidates[step.node_id]))

    def contrast(self, chosen: Node, rejected: Node) -> Contrast:
        """Judge a pair of sibling steps."""
        likeness = self.likeness(chosen, rejected)
        only_chosen_raised = chosen.error and not rejected.error
        if likeness is Contrast.SUBSTANCE and (self.is_fluke(chosen) or only_chosen_raised):
            return Contrast.FLUKE
        if likeness is Contrast.SUBSTANCE and _thinks(rejected):
            return Contrast.THINKING
        if likeness is Contrast.SUBSTANCE and rejected.action is Action.STEP:
            return likeness if self._wrong_with_output[rejected] else Contrast.NO_OUTPUT
        return likeness

    def final_contrast(self, chosen: Node, rejected: Node) -> Contrast:
        """Judge a pair of whole trajectories, by their leaves."""
        if self.is_fluke(chosen):
            return Contrast.FLUKE
        return Contrast.NO_OUTPUT if self.printed_nothing(rejected) else Contrast.SUBSTANCE

    def printed_nothing(self, leaf: Node) -> bool:
        """Whether a solution ran code, and saw no result of it."""
        has_run = any(step.action in (Action.RUN, Action.CELL) for step in self._tree.path(leaf))
        is_silent = all(output.strip() in ("", "None") for output in leaf.outputs)
        return leaf.owes_output and has_run and is_silent

    @cached_property
    def _wrong_with_output(self) -> Counter[Node]:
        wrong = undisputed(self._tree, Verdict.WRONG)
        return leaf_counts(self._tree, filterfalse(self.printed_nothing, wrong))

    def likeness(self, chosen: Node, rejected: Node) -> Contrast:
        """How two sibling steps differ: in SUBSTANCE, or in a way that leaves both as good."""
        if _thinks(rejected):
            return Contrast.SUBSTANCE
        if {chosen.action, rejected.action} & {Action.TEXT, Action.THINK}:
            return self._paragraph_likeness(rejected)
        if not chosen.action.is_code and chosen.action is not Action.CELL:
            return _prose_likeness(chosen, rejected)
        if Action.ANSWER in (chosen.action, rejected.action):
            return Contrast.SUBSTANCE
        first, second = chosen.code, rejected.code
        if syntax(first) == syntax(second) and chosen.action is rejected.action:
            if syntax(first) or figures(first) == figures(second):
                return Contrast.WORDING
        elif rejected.effect is not None and rejected.effect == chosen.effect:
            return Contrast.SAME_EFFECT
        if self._retraces(rejected) or any(
            self._retraces(child) and computes(child.code) for child in rejected.children
        ):
            return Contrast.ALSO_CORRECT
        return Contrast.SUBSTANCE

    def _paragraph_likeness(self, rejected: Node) -> Contrast:
        """Words differ in substance if they end the solution, or state a number that is neither in
        the question nor in any correct solution. Else the error may well come later."""
        if self._retraces(rejected):
            return Contrast.ALSO_CORRECT
        stated = stated_figures(rejected.text) - self._tree.givens
        if rejected.terminal or stated - self._sound_figures:
            return Contrast.SUBSTANCE
        return Contrast.ALSO_CORRECT if stated else Contrast.WORDING

    @cached_property
    def _sound_figures(self) -> set[float]:
        return {number for step in self.correct for number in stated_figures(step.text)}

    def _retraces(self, step: Node) -> bool:
        """Whether a step computed values, all of which correct trajectories computed too."""
        return bool(step.effect) and self._sound.issuperset(step.effect or ())

    @cached_property
    def _sound(self) -> set[str]:
        return {digest for step in self.correct for digest in step.effect or ()}

    @cached_property
    def _candidates(self) -> dict[int | None, list[Node]]:
        """Each node's candidates, duplicates included."""
        candidates = defaultdict(list)
        for node in self._tree.nodes:
            candidates[node.parent_id].append(node)
        return candidates
