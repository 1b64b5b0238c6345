"""Selection by upper confidence bound, and one descent."""

import math
from collections.abc import Awaitable, Callable

from stepmine.search.tree import Node

Expand = Callable[[Node], Awaitable[None]]
"""Adds the children that a node should have for this visit. With none, it is a dead end."""


def score(parent: Node, child: Node, exploration: float) -> float:
    """`q + exploration * sqrt(ln N_parent / N)`, for a child that has been visited."""
    assert child.q is not None
    return child.q + exploration * math.sqrt(math.log(parent.visits) / child.visits)


def select_child(parent: Node, exploration: float) -> Node:
    """An unvisited child, highest prior first, else the highest score. Ties go to the eldest."""
    children = [child for child in parent.children if not child.closed]
    if unvisited := [child for child in children if not child.visits]:
        return max(unvisited, key=lambda child: child.prior or 0.0)
    return max(children, key=lambda child: score(parent, child, exploration))


async def descend(start: Node, expand: Expand, exploration: float) -> Node:
    """Go down to an answer or a dead end, expanding each node on the way."""
    node = start
    while not node.terminal:
        await expand(node)
        if not node.children:
            break
        node = select_child(node, exploration)
    return node
