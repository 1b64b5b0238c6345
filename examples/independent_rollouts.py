"""A strategy of your own: plain rejection sampling, which stops once it has seen both outcomes.

stepmine generate JOB --set search.strategy=examples/independent_rollouts.py:IndependentRollouts
"""

from stepmine import Expander, Node, Status, Strategy, Tree, Verdict, Verifier


class IndependentRollouts(Strategy):
    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        for _ in range(expander.spec.rollouts):
            node = tree.root
            while not node.terminal and (step := await self.next_step(tree, expander, node)):
                node = step
            node.unsteered_ended += 1  # No earlier result steered it, so it counts for `pass_rate`.
            tree.end_rollout(node, await verifier(node))
            if tree.leaves(Verdict.CORRECT) and tree.leaves(Verdict.WRONG):
                return  # That is enough for a preference pair.

    async def next_step(self, tree: Tree, expander: Expander, node: Node) -> Node | None:
        """The first sample that works. None is a dead end."""
        for _ in range(expander.spec.candidates):
            for step in await expander.sample(node, 1):
                if step.duplicate_of is not None:
                    return tree.nodes[step.duplicate_of]
                if step.status is Status.OK:
                    return step
        return None
