"""The prefix cache: a trie that maps tokens to KV slots, and evicts the least recently used."""

from collections import OrderedDict
from dataclasses import dataclass, field

import numpy as np


class CacheFull(Exception):
    """Every slot lies on a path in use."""


@dataclass(eq=False, slots=True)
class TrieNode:
    """One token in one context."""

    token: int
    slot: int
    parent: "TrieNode | None"
    children: dict[int, "TrieNode"] = field(default_factory=dict)
    pins: int = 0
    """How many paths in use end here. Only a leaf with no pins can be evicted."""


class PrefixCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.root = TrieNode(token=-1, slot=-1, parent=None, pins=1)
        self._used = 0
        self._idle_leaves: OrderedDict[TrieNode, None] = OrderedDict()

    def add(self, parent: TrieNode, token: int) -> TrieNode:
        """Give a slot to a new child of a pinned node. Raises CacheFull."""
        if self._used < self.capacity:
            slot = self._used
            self._used += 1
        else:
            slot = self._evict()
        node = parent.children[token] = TrieNode(token, slot, parent)
        return node

    def pin(self, node: TrieNode) -> None:
        node.pins += 1
        self._idle_leaves.pop(node, None)

    def unpin(self, node: TrieNode) -> None:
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
        if not parent.pins and not parent.children:  # It is as old as the leaf: evict it next.
            self._idle_leaves[parent] = None
            self._idle_leaves.move_to_end(parent, last=False)
        return leaf.slot


class CachePath:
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

    def _move(self, node: TrieNode) -> None:
        self._cache.pin(node)
        self._cache.unpin(self.tip)
        self.tip = node
