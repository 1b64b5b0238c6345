"""Descents that sample a candidate only when they want one."""

import random
from collections import Counter

from stepmine.schemas.records import Action, Status, Verdict
from stepmine.search.expander import Expander
from stepmine.search.tree import Node, Tree

_LIKELY_DRAWS = 2
"""How many siblings a descent orders at once. More would save requests, and waste tokens."""


class OutOfTokens(Exception):
    """The problem's token budget is spent. A rollout that it cuts short earns no reward."""


class LazyDescent:
    def __init__(self, tree: Tree, expander: Expander) -> None:
        self._tree = tree
        self._expander = expander
        self._spec = expander.spec
        self._prefetcher = expander.prefetcher
        self.prefetches = expander.spec.prefetch and expander.format.step_end is not None
        self._width = expander.spec.candidates
        """The most candidates that one node may have."""
        self._votes: Counter[Node] = Counter()
        """How many samples each kept step stands for."""
        self._spent: set[Node] = set()
        """Steps under which a steered descent can find nothing new."""
        self._repeats = 0
        """How many requests for several steps have been made since any step was new."""

    def can_draw(self, node: Node) -> bool:
        return node.sampled < self._width and node.depth < self._spec.max_depth

    def widen(self, most: int) -> bool:
        """Allow every node more candidates, up to `most` in all. False if it has that already."""
        if self._width >= most:
            return False
        self._width = min(most, self._width + self._spec.candidates)
        self._spent.clear()
        return True

    def order_solutions(self, node: Node, most: int) -> int:
        """Order ways to finish from a node, in one request. Returns how many, which may be 0."""
        if n := 0 if self.on_order(node) else self._room(node, most):
            self._prefetcher.order_rest(node, n)
        return n

    def expect(self, node: Node, draws: int) -> None:
        """Order the samples for some draws, unless any are on order.

        Where there is no child yet the first step will be followed, so the rest comes with it.
        """
        if not node.children:
            self.order_solutions(node, 1)
        elif not self.on_order(node) and (n := self._room(node, draws)):
            self._prefetcher.order_siblings(node, n)

    def on_order(self, node: Node) -> int:
        return self._prefetcher.stocked(node)

    def _room(self, node: Node, wanted: int) -> int:
        if node.terminal or not (self.prefetches and self._has_tokens() and self.can_draw(node)):
            return 0
        return min(wanted, self._width - node.sampled)

    def _has_tokens(self) -> bool:
        return self._tree.generated_tokens < self._spec.token_budget

    async def draw(self, parent: Node) -> Node | None:
        """Sample one candidate. Returns the child that it is or repeats; None if it was dropped."""
        is_free = self._expander.written_ahead(parent)
        if not (self._has_tokens() or is_free or self.on_order(parent)):
            raise OutOfTokens
        self.expect(parent, _LIKELY_DRAWS)
        # Steps that were written after this one follow its very text, and no twin's.
        keeps_text = self._prefetcher.brings_more(parent) and parent.action is not Action.RUN
        (node,) = await self._expander.sample(parent, 1, merge=not keeps_text)
        if node.duplicate_of is not None:
            node = self._tree.nodes[node.duplicate_of]
            self._repeats += not is_free and self._expander.written_ahead(node) > 0
        else:
            self._repeats = 0
        if node.status is not Status.OK:
            return None
        self._votes[node] += 1
        return node

    async def unsteered(self, start: Node) -> Node:
        """Follow the policy from `start`, ignoring all rewards: one fresh step at each node.

        Where a node has had all its candidates, one of them is drawn again by lot.
        """
        node = start
        while not node.terminal:
            child = None
            while child is None and self.can_draw(node):
                child = await self.draw(node)
            if not node.children:
                break
            lot = random.Random(f"{self._tree.rollouts} {self._tree.text(node)}")
            node = child or lot.choices(node.children, [self._votes[c] for c in node.children])[0]
        return node

    async def steered(self, start: Node) -> Node | None:
        """Go from `start` to an answer or dead end not yet reached; None if none is left.

        Each node on the way gets one more candidate. The step taken is the one that the policy has
        proposed most often for each visit it has had, so likely steps are tried first. With a
        reward model its Q counts too, and while the best step's Q is negative the node gets
        further candidates: a step costs less than the rollout that would show it to be wrong.
        """
        node = start
        while True:
            if not node.terminal and self.wants_candidate(node):
                await self.draw(node)
            if options := [child for child in node.children if not self._is_spent(child)]:
                best = max(options, key=self._appeal)
                is_doubted = best.prior is not None and (best.q or 0) < 0
                is_paid_for = self._expander.written_ahead(best)
                if not is_doubted or is_paid_for or not self.wants_candidate(node):
                    node = best
            elif not node.terminal and self.wants_candidate(node):
                continue
            elif not node.children and not node.rollouts_ended:
                return node
            else:
                self._spent.add(node)
                if node is start or node.parent_id is None:
                    return None
                node = self._tree.nodes[node.parent_id]

    def _appeal(self, step: Node) -> float:
        votes = self._votes[step] / (1 + step.visits)
        if step.prior is None:
            return votes
        # The votes still count, as a chance of being right that the reward model then updates.
        return max(votes, 1 / (1 + step.visits)) * (1 + (step.q or 0)) ** 2

    def _is_spent(self, node: Node) -> bool:
        return node in self._spent or (node.terminal and node.rollouts_ended > 0)

    def wants_candidate(self, node: Node) -> bool:
        if self._repeats >= self._spec.candidates and not self._expander.written_ahead(node):
            return False  # The policy keeps writing the same solution.
        return self.can_draw(node) and not self._only_states_result(node)

    def _only_states_result(self, node: Node) -> bool:
        """Whether the policy has shown that all it does here is box a result, or print one.

        Sampling again would only reword that. Printing too early is a common error, so a print
        must have been proposed twice, and is doubted again once the tree has been widened.
        """
        if len(node.children) != 1:
            return False
        (step,) = node.children
        if step.action is Action.TEXT and not self._expander.format.runs_code:
            # A reply writes up what the thinking before it has settled.
            return any(each.action is Action.THINK for each in self._tree.lineage(node))
        if step.action is Action.ANSWER:
            # Another answer can help only if this one is at odds with output that may be right.
            hopeless = step.printed_verdict in (Verdict.WRONG, Verdict.NO_ANSWER)
            return hopeless or step.printed_agrees is not False
        only_prints = step.action is Action.RUN and step.stdout and len(step.effect or ()) == 1
        return bool(only_prints) and self._votes[step] >= 2 and self._width == self._spec.candidates
