"""Strategies: where the next sample goes. Those for test time are named by `evaluate.method`."""

from typing import Protocol

from stepmine.plugins import Seam
from stepmine.search.expander import Expander
from stepmine.search.tree import Tree
from stepmine.search.verifier import Verifier


class Strategy(Protocol):
    async def search(self, tree: Tree, expander: Expander, verifier: Verifier) -> None:
        """Grow the tree within `expander.spec`. Each tree has a strategy object of its own.

        A rollout ends with `tree.end_rollout(leaf, await verifier(leaf))`.
        """


STRATEGIES = Seam[Strategy](
    "search.strategy",
    Strategy,
    {"adaptive": f"{__name__}.adaptive:Adaptive", "paper": f"{__name__}.paper:Paper"},
)
MUTUAL = "mutual"
"""As `search.strategy`, this has `generate` label the problems that have no gold instead."""
