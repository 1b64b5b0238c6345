"""The verdicts of imported solutions that end no rollout, because they do not replay."""

from collections.abc import Iterable

from stepmine.schemas.records import Row
from stepmine.search.tree import Tree
from stepmine.search.verifier import Verifier


async def grade_unrewarded(tree: Tree, recordings: Iterable[Row], verifier: Verifier) -> None:
    """Give their leaves a verdict, and back nothing up."""
    for row in recordings:
        if row["leaf_id"] is not None and row["replays"] is False:
            leaf = tree.nodes[row["leaf_id"]]
            if not leaf.rollouts_ended and (grade := await verifier(leaf)):
                leaf.note(grade)
