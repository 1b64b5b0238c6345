"""The search as rStar-Math describes it (arXiv 2501.04519, section 3.2)."""

from stepmine.schemas.records import Verdict
from stepmine.search.expander import Expander
from stepmine.search.tree import Tree
from stepmine.search.uct import descend
from stepmine.search.verifier import Verifier


class Paper:
    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        spec = expander.spec
        for budget in (spec.rollouts, *spec.extra_rollouts):
            for _ in range(budget):
                if tree.root.closed:
                    return
                # The first descent through a child of the root has met no statistics, only priors.
                visited = {child for child in tree.root.children if child.visits}
                leaf = await descend(tree.root, expander.expand, spec.exploration)
                if (path := tree.path(leaf)) and path[0] not in visited and path[0].prior is None:
                    leaf.unsteered_ended += 1
                tree.end_rollout(leaf, await verifier(leaf))
            if tree.leaves(Verdict.CORRECT):
                return
