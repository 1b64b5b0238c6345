"""Strategies that lie between `paper` and `adaptive`, each with one more of its ideas."""

from stepmine import Expander, Node, Status, Strategy, Tree, Verdict, Verifier, select_child


class Lazy(Strategy):
    """The paper's rollouts, sampling a candidate only when selection would take a new one."""

    merges = stops_early = False

    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        spec = expander.spec
        for done in range(1, spec.rollouts + 1):
            node = tree.root
            while not node.terminal and (step := await self._next_step(tree, expander, node)):
                node = step
            tree.end_rollout(node, await verifier(node))
            is_easy = done == spec.unsteered_rollouts and not tree.leaves(Verdict.WRONG)
            if self.stops_early and is_easy:
                return

    async def _next_step(self, tree: Tree, expander: Expander, node: Node) -> Node | None:
        while node.sampled < expander.spec.candidates and (
            drawn := await expander.sample(node, 1, merge=self.merges)
        ):
            if drawn[0].status is Status.OK:
                return drawn[0]
            if drawn[0].duplicate_of is not None:
                return tree.nodes[drawn[0].duplicate_of]
        return select_child(node, expander.spec.exploration) if node.children else None


class Merging(Lazy):
    merges = True


class StoppingEarly(Merging):
    stops_early = True


STAGES = {
    "lazy sampling": f"{__name__}:Lazy",
    "+ merge siblings": f"{__name__}:Merging",
    "+ stop on easy problems": f"{__name__}:StoppingEarly",
}
