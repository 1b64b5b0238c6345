"""Independent solutions, held as one tree so that equal beginnings are stored and run once."""

from collections import Counter
from dataclasses import dataclass

from stepmine.schemas.records import USABLE
from stepmine.search.expander import Expander
from stepmine.search.tree import Tree
from stepmine.search.verifier import Verifier


@dataclass(frozen=True)
class Sampling:
    """Each solution takes the first step that it draws. If that is dropped, the solution ends."""

    solutions: int

    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        going = Counter({tree.root: self.solutions})
        while going:
            wanted, going = list(going.items()), Counter()
            for (parent, count), drawn in zip(
                wanted, await expander.sample_each(wanted), strict=True
            ):
                taken = [
                    node if node.duplicate_of is None else tree.nodes[node.duplicate_of]
                    for node in drawn
                    if node.status in USABLE
                ]
                going.update(node for node in taken if not node.terminal)
                dead_ends = [parent] * (count - len(taken))
                for end in [node for node in taken if node.terminal] + dead_ends:
                    end.unsteered_ended += 1
                    tree.backpropagate(end, 0.0)
