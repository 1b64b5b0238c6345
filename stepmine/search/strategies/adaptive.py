"""MCTS that samples only where it may yield a new fine-tuning example or preference pair."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice, pairwise

from stepmine.schemas.records import Action
from stepmine.search.evidence import KEEP, Contrast, Evidence, leaf_counts
from stepmine.search.expander import Expander
from stepmine.search.source import shape, statements
from stepmine.search.strategies.lazy_descent import LazyDescent, OutOfTokens
from stepmine.search.tree import Node, Tree
from stepmine.search.verifier import Verifier
from stepmine.search.working import Working

PATIENCE = 3
"""Branching ends after this many times `candidates` sampled steps that led to no error."""
QUORUM = 3
"""No more siblings are sampled to back a step that this many have outvoted."""
SECOND_TRIES = 2
"""The most rollouts that are spent on corroborating a solution."""
SIDE_BY_SIDE = 4
"""The most promising steps whose rollouts are ordered at once."""


class Adaptive:
    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        phases = _Phases(tree, expander, verifier)
        async with expander.prefetcher:
            with suppress(OutOfTokens):
                await phases.survey()
                await phases.resample()
                await phases.solve()
                await phases.branch()
                await phases.corroborate()
                await phases.diversify()
                await phases.check()


class _Phases:
    """`Evidence` says which steps are unbacked or outvoted. A fork is a node on a correct path."""

    def __init__(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        self._tree = tree
        self._expander = expander
        self._descent = LazyDescent(tree, expander)
        self._verifier = verifier
        self._spec = expander.spec
        self._budget = expander.spec.rollouts
        self._evidence = Evidence(tree)
        self._exhausted: set[Node] = set()
        self._working = cache(partial(Working.of, tree))

    async def survey(self) -> None:
        """A fixed number of unsteered rollouts, on which `pass_rate` rests."""
        rollouts = min(self._spec.unsteered_rollouts, self._budget)
        self._descent.order_solutions(self._tree.root, rollouts)
        for _ in range(rollouts):
            leaf = await self._descent.unsteered(self._tree.root)
            leaf.unsteered_ended += 1
            await self._end(leaf)

    async def resample(self) -> None:
        """Until one is correct, order as many whole solutions again as there have been.

        They solve as many problems as steered rollouts do, in a third of the requests and side by
        side. A reward model is there to steer, so with one this is left out.
        """
        root, is_wanted = self._tree.root, self._descent.prefetches
        while is_wanted and not (self._expander.reward_model or self._evidence.correct_leaves):
            if root.sampled + self._tree.rollouts > self._spec.candidates:
                self._descent.widen(self._budget)
            is_wanted = await self._try_afresh(root, self._tree.rollouts)

    async def solve(self) -> None:
        """Try paths not yet taken until one is correct and has no outvoted or unused step.

        Merging can leave a tree so narrow that its paths run out. Then each node may have as many
        candidates as independent rollouts would have given it. The extra budgets open in turn,
        while there is no correct answer at all.
        """
        extra = iter(self._spec.extra_rollouts)
        while not await self._back():
            if self._rollouts_left() and (
                await self._rollout(self._tree.root) or self._descent.widen(self._budget)
            ):
                continue
            if self._evidence.correct_leaves or (more := next(extra, None)) is None:
                return
            self._budget += more

    async def branch(self) -> None:
        """Sample other steps along the correct paths, and follow those that would make a pair.

        Ends when every fork has its pairs or its candidates, or the policy keeps agreeing.
        """
        patience = PATIENCE * self._spec.candidates

        async def follow(step: Node) -> None:
            nonlocal patience
            await self._rollout(step)
            await self._confirm()
            if step.has_only_failed:
                patience = PATIENCE * self._spec.candidates

        await self._confirm()
        while self._rollouts_left() > 1:  # One to try a step, and one to confirm it.
            if step := next(self._promising(), None):
                for each in islice(
                    self._promising(), min(SIDE_BY_SIDE, self._rollouts_left() // 2)
                ):
                    if not each.children and each.duplicate_of is None:
                        self._descent.order_solutions(each, 1)
                await follow(step)
                continue
            forks = [
                fork
                for fork in self._forks()
                if self._descent.wants_candidate(fork) and len(self._suspects(fork)) < KEEP
            ]
            if not forks or patience <= 0:
                return
            forks.sort(key=lambda fork: fork.sampled)
            if drawn := await self._draw_side_by_side(forks, patience):
                patience -= drawn
                continue
            step = await self._draw(forks[0])
            patience -= 1
            if step and (written := self._expander.written_ahead(step)):
                patience -= written
                await follow(step)  # Its rollout is paid for.

    async def corroborate(self) -> None:
        """Seek a second, independent solution, if another way to begin it is already paid for."""
        for _ in range(SECOND_TRIES):
            step = next(self._other_beginnings(), None)
            if not (step and self._rollouts_left()) or await self._expander.corroborated():
                return
            await self._rollout(step)
            await self._confirm()

    async def diversify(self) -> None:
        """Make sure of a second correct trajectory, parting from the first as early as it can."""
        while len(self._tidy_leaves()) < KEEP and self._rollouts_left():
            steps = (step for fork in self._forks() for step in self._alternatives(fork))
            if (step := next(steps, None)) is None:
                return
            await self._rollout(step)
            await self._confirm()

    async def check(self) -> None:
        """Sample beside the unbacked steps of the correct paths that later phases found."""
        while fork := next(
            chain.from_iterable(map(self._unbacked_forks, self._open_leaves())), None
        ):
            await self._draw(fork)

    async def _back(self) -> bool:
        """Sample beside each unbacked step of a correct path, until it is backed or outvoted.

        Returns whether there is a correct path with no outvoted step.
        """
        while leaves := self._open_leaves():
            forks = min(map(self._unbacked_forks, leaves), key=len)
            if not forks:
                return True
            await self._draw(forks[0])
        return False

    def _tidy_leaves(self) -> list[Node]:
        """The correct answers with no unused step. Recipes take no others."""
        return [leaf for leaf in self._evidence.correct_leaves if not self._working(leaf).unused]

    def _open_leaves(self) -> list[Node]:
        """The tidy answers, except those with a step that stays outvoted whatever is sampled."""
        return [
            leaf
            for leaf in self._tidy_leaves()
            if not any(
                self._evidence.is_outvoted(step, QUORUM)
                if self._descent.can_draw(fork)
                else self._evidence.is_outvoted(step)
                for step, fork in pairwise(self._tree.lineage(leaf))
            )
        ]

    def _unbacked_forks(self, leaf: Node) -> list[Node]:
        """Where a path takes an unbacked step and more can be sampled, deepest first."""
        return [
            fork
            for step, fork in pairwise(self._tree.lineage(leaf))
            if self._descent.can_draw(fork) and self._evidence.is_unbacked(step)
        ]

    async def _confirm(self) -> None:
        """Retry each step that would be rejected for one failure, since the error may lie after it.

        A retry that succeeds clears the step and moves the blame further down, where it is tested
        in turn; so the blame comes to rest on the first error. One failure is enough beside a
        sibling that has never failed.
        """
        while self._rollouts_left():
            doubtful = (
                step
                for fork in self._forks()
                if not any(child.has_never_failed for child in fork.children)
                for step in self._suspects(fork)[:KEEP]
                if step.visits == 1 and step not in self._exhausted
            )
            if (step := next(doubtful, None)) is None:
                return
            if step.action is not Action.STEP or not await self._try_afresh(step, 1):
                await self._rollout(step)

    def _promising(self) -> Iterator[Node]:
        """Untried steps that could make a pair: as its rejected side, or as a second chosen one.

        Deep forks come first, because a rollout from there is short.
        """
        for fork in reversed(self._forks()):
            suspects = len(self._suspects(fork))
            if suspects < KEEP:
                yield from (step for step in self._untried(fork) if self._differs(fork, step))
            if suspects and len(self._like_correct(fork)) < KEEP:
                yield from self._alternatives(fork)

    def _alternatives(self, fork: Node) -> Iterator[Node]:
        """Untried steps that do as a correct one does: in other code, or else in other words."""
        yield from (step for step in self._untried(fork) if not self._differs(fork, step))
        texts = {child.text for child in fork.children}
        for step in self._like_correct(fork):
            yield from (twin for twin in self._tree.twins(step) if twin.text not in texts)

    def _other_beginnings(self) -> Iterator[Node]:
        """Untried steps that do as a solution's first calculation does, in other code."""
        for leaf in self._reliable_leaves():
            for first in self._working(leaf).used[:1]:
                written = shape(statements(first.code))
                steps = self._alternatives(self._tree.nodes[first.parent_id or 0])
                yield from (s for s in steps if shape(statements(s.code)) not in (written, ""))

    def _like_correct(self, fork: Node) -> list[Node]:
        """The children that have been tried, and are correct or no different from one that is."""
        return [child for child in fork.children if child.visits and not self._differs(fork, child)]

    def _forks(self) -> list[Node]:
        """The nodes on trusted paths that a next step can follow, shallowest first."""
        trusted = (leaf for leaf in self._reliable_leaves() if not self._unbacked_forks(leaf))
        nodes = (node for node in leaf_counts(self._tree, trusted) if not node.terminal)
        return sorted(nodes, key=lambda node: (node.depth, node.node_id))

    def _reliable_leaves(self) -> list[Node]:
        return [leaf for leaf in self._tidy_leaves() if self._evidence.reliable[leaf]]

    def _untried(self, fork: Node) -> list[Node]:
        return [
            child
            for child in fork.children
            if not (child.visits or child.closed or child in self._exhausted)
        ]

    def _suspects(self, fork: Node) -> list[Node]:
        """The children that would be rejected: all their rollouts failed. Most visited first."""
        failed = (c for c in fork.children if c.has_only_failed and self._differs(fork, c))
        return sorted(failed, key=lambda child: -child.visits)

    def _differs(self, fork: Node, step: Node) -> bool:
        """Whether a step differs in substance from each sibling that led to a correct answer."""
        return not self._evidence.correct[step] and all(
            self._evidence.likeness(sibling, step) is Contrast.SUBSTANCE
            for sibling in fork.children
            if self._evidence.correct[sibling]
        )

    def _rollouts_left(self) -> int:
        return self._budget - self._tree.rollouts

    async def _draw(self, fork: Node) -> Node | None:
        step = await self._descent.draw(fork)
        self._evidence = Evidence(self._tree)
        return step

    async def _draw_side_by_side(self, forks: list[Node], most: int) -> int:
        """Order the forks' remaining candidates, a request for each fork, and draw them all."""
        for fork in forks:
            if most > 0:
                self._descent.expect(fork, most)
            most -= self._descent.on_order(fork)
        drawn = 0
        for fork in forks:
            while self._descent.on_order(fork) and self._descent.can_draw(fork):
                await self._descent.draw(fork)
                drawn += 1
        if drawn:
            self._evidence = Evidence(self._tree)
        return drawn

    async def _try_afresh(self, start: Node, most: int) -> bool:
        """Unsteered rollouts, if one request can bring them. They take the fewest requests."""
        ordered = self._descent.order_solutions(start, min(most, self._rollouts_left()))
        for _ in range(ordered):
            await self._end(await self._descent.unsteered(start))
        return ordered > 0

    async def _rollout(self, start: Node) -> bool:
        """False if every path from `start` has been taken."""
        if start.duplicate_of is not None:
            self._tree.reinstate(start)
            await self._expander.score([start])
        leaf = await self._descent.steered(start)
        if leaf is None:
            self._exhausted.add(start)
            self._evidence = Evidence(self._tree)
        else:
            await self._end(leaf)
        return leaf is not None

    async def _end(self, leaf: Node) -> None:
        self._tree.end_rollout(leaf, await self._verifier(leaf))
        self._evidence = Evidence(self._tree)
