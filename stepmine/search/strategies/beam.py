"""Beam search over steps, steered by a reward model."""

from dataclasses import dataclass

from stepmine.schemas.records import Aggregation, Status
from stepmine.search.expander import Expander
from stepmine.search.scoring import solution_score
from stepmine.search.tree import Tree
from stepmine.search.verifier import Verifier


@dataclass(frozen=True)
class BeamSearch:
    """Keeps the best-scored beginnings. The beam narrows by each that reaches an answer."""

    width: int
    aggregation: Aggregation

    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        beam, width = [tree.root], self.width
        while beam:
            drawn = await expander.sample_each([(node, expander.spec.candidates) for node in beam])
            kept = [node for nodes in drawn for node in nodes if node.status is Status.OK]
            await expander.score(kept)
            # Under `min`, siblings tie on a step that they share.
            kept.sort(key=lambda n: (-solution_score(tree, n, self.aggregation), -(n.prior or 0)))
            finished = [node for node in kept[:width] if node.terminal]
            for end in finished + [node for node in beam if not node.children]:
                tree.backpropagate(end, 0.0)
            beam = [node for node in kept[:width] if not node.terminal]
            width -= len(finished)
