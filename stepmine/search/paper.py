"""The search as rStar-Math describes it (arXiv 2501.04519, section 3.2)."""

from stepmine.schemas.job import SearchSpec
from stepmine.schemas.records import Verdict
from stepmine.search.judge import Reward
from stepmine.search.tree import Tree
from stepmine.search.uct import Expander, descend


async def search(tree: Tree, expander: Expander, reward: Reward, spec: SearchSpec) -> None:
    for budget in (spec.rollouts, *spec.extra_rollouts):
        for _ in range(budget):
            if tree.root.closed:
                return
            # The first descent through a child of the root has met no statistics yet.
            visited = {child for child in tree.root.children if child.visits}
            leaf = await descend(tree, expander, spec.exploration)
            leaf.unsteered_ended += leaf is not tree.root and tree.path(leaf)[0] not in visited
            tree.backpropagate(leaf, await reward(leaf))
        if tree.leaves(Verdict.CORRECT):
            return
