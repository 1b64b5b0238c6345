"""rStar-Math's search at test time: some rollouts from a step, then on to its best child."""

from dataclasses import dataclass

from stepmine.schemas.records import Aggregation
from stepmine.search.expander import Expander
from stepmine.search.scoring import solution_score
from stepmine.search.tree import DEAD_END_REWARD, Tree
from stepmine.search.uct import descend
from stepmine.search.verifier import Verifier


@dataclass(frozen=True)
class DeepThinking:
    """A rollout's reward is the reward model's score of its solution, from -1 to 1."""

    trajectories: int
    rollouts: int
    aggregation: Aggregation

    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        for _ in range(self.trajectories):
            node = tree.root
            while not node.terminal:
                for _ in range(self.rollouts):
                    leaf = await descend(node, expander.expand, expander.spec.exploration)
                    reward = 2 * solution_score(tree, leaf, self.aggregation) - 1
                    tree.backpropagate(leaf, reward if leaf.answer else DEAD_END_REWARD)
                if not node.children:
                    break
                node = max((c for c in node.children if c.visits), key=lambda child: child.q or 0)
