"""Which token's state lies in which slot: a trie of the prefixes seen, evicted oldest first."""

from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np


class CacheFull(Exception):
    """Every slot lies on a path in use."""


@dataclass(eq=False, slots=True)
class Node:
    """One token in one context."""

    token: int
    slot: int
    parent: "Node | None"
    children: dict[int, "Node"] = field(default_factory=dict)
    pins: int = 0
    """Paths that end here. Their other nodes are safe because they have children."""


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.root = Node(token=-1, slot=-1, parent=None, pins=1)
        self._used = 0
        self._idle_leaves: OrderedDict[Node, None] = OrderedDict()

    def add(self, parent: Node, token: int) -> Node:
        """Give a slot to a new child of a pinned node. Raises CacheFull."""
        if self._used < self.capacity:
            slot = self._used
            self._used += 1
        else:
            slot = self._evict()
        node = parent.children[token] = Node(token, slot, parent)
        return node

    def pin(self, node: Node) -> None:
        node.pins += 1
        self._idle_leaves.pop(node, None)

    def unpin(self, node: Node) -> None:
        node.pins -= 1
        if not node.pins and not node.children:
            self._idle_leaves[node] = None

    def _evict(self) -> int:
        if not self._idle_leaves:
            raise CacheFull
        leaf, _ = self._idle_leaves.popitem(last=False)
        parent = leaf.parent
        assert parent is not None
        del parent.children[leaf.token]
        if not parent.pins and not parent.children:  # As stale as its last child.
            self._idle_leaves[parent] = None
            self._idle_leaves.move_to_end(parent, last=False)
        return leaf.slot


class Path:
    """A walk from the root, whose slots cannot be evicted. Truncate it to 0 when done."""

    def __init__(self, cache: PrefixCache, longest: int) -> None:
        self._cache = cache
        self._slots = np.empty(longest, dtype=np.int64)
        self.length = 0
        self.tip = cache.root
        cache.pin(self.tip)

    @property
    def slots(self) -> np.ndarray:
        return self._slots[: self.length]

    def extend(self, token: int) -> bool:
        """Step down by a token. True if its slot is new, and must be computed. Raises CacheFull."""
        known = self.tip.children.get(token)
        self._move(known or self._cache.add(self.tip, token))
        self._slots[self.length] = self.tip.slot
        self.length += 1
        return known is None

    def truncate(self, length: int) -> None:
        node = self.tip
        while self.length > length:
            assert node.parent is not None
            node = node.parent
            self.length -= 1
        self._move(node)

    def _move(self, node: Node) -> None:
        self._cache.pin(node)
        self._cache.unpin(self.tip)
        self.tip = node
