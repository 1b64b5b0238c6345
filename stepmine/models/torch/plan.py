"""Lays out one forward pass so that a shared prefix is read once, not once per sequence.

A pass computes rows, one per new token, and each row attends to the slots of its own path. That
work is split into dense blocks at two levels: all rows under a long common prefix against that
prefix, and each family's rows against the rest of the family's paths, under a mask.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

_SHORTEST_SHARED = 32  # Tokens. A shorter prefix is not worth a block.
_LARGEST_FAMILY = 8  # Sequences. A family's block grows with the square of this.
_MOST_BLOCK_KEYS = 16_384
# Costs in units of one query against one key, from profiles on a CPU.
_GATHER_COST = 6
_BLOCK_COST = 3_000


@dataclass(frozen=True, slots=True)
class Span:
    """The new tokens at the end of one path."""

    tokens: list[int]
    slots: np.ndarray
    """The cache slots of the whole path, the new tokens' included."""
    family: int
    """The call that it belongs to. One call's spans have much of their paths in common."""

    @property
    def start(self) -> int:
        return len(self.slots) - len(self.tokens)


@dataclass(frozen=True, slots=True)
class Block:
    """A batch of attention problems of one size."""

    rows: np.ndarray
    """[batch, queries]; -1 is padding."""
    slots: np.ndarray
    """[batch, keys]"""
    visible: np.ndarray | None = None
    """[batch, queries, keys]; None when each query sees each key."""


@dataclass(frozen=True, slots=True)
class BatchPlan:
    tokens: np.ndarray
    positions: np.ndarray
    slots: np.ndarray
    """Like `tokens` and `positions`, one entry per row."""
    own: list[Block]
    """Each family against its own paths. Every row is in exactly one of these."""
    shared: list[Block]
    """Consecutive rows against their common prefix. A row is in at most one of these."""


def plan_pass(spans: Sequence[Span]) -> BatchPlan:
    clusters: dict[int, list[Span]] = defaultdict(list)
    for span in spans:
        key = span.slots[_SHORTEST_SHARED - 1] if span.start >= _SHORTEST_SHARED else -1
        clusters[key].append(span)

    ordered: list[Span] = []
    own, shared = [], []
    row = 0
    for key, cluster in clusters.items():
        families = list(_families(cluster))
        common = _common_length(cluster) if key >= 0 and len(families) > 1 else 0
        first_row = row
        for family in families:
            own.append(_family_block(family, common, row))
            row += own[-1].rows.size
            ordered += family
        if common:
            shared.append(Block(np.arange(first_row, row)[None], cluster[0].slots[None, :common]))
    return BatchPlan(
        tokens=np.array([token for span in ordered for token in span.tokens]),
        positions=np.concatenate([np.arange(span.start, len(span.slots)) for span in ordered]),
        slots=np.concatenate([span.slots[span.start :] for span in ordered]),
        own=[_stacked(blocks) for blocks in _similar(own)],
        shared=shared,
    )


def _families(spans: list[Span]) -> Iterator[list[Span]]:
    families: dict[int, list[Span]] = defaultdict(list)
    for span in spans:
        families[span.family].append(span)
    for family in families.values():
        for i in range(0, len(family), _LARGEST_FAMILY):
            yield family[i : i + _LARGEST_FAMILY]


def _common_length(spans: list[Span]) -> int:
    shortest = min(span.start for span in spans)
    paths = np.stack([span.slots[:shortest] for span in spans])
    # Paths in a trie never meet again once they part, so the equal columns are a prefix.
    return int((paths == paths[0]).all(axis=0).sum())


def _family_block(family: list[Span], skip: int, first_row: int) -> Block:
    slots = np.unique(np.concatenate([span.slots[skip:] for span in family]))
    masks = []
    for span in family:
        position = np.full(len(slots), len(span.slots))  # Off the path: later than any query.
        position[np.searchsorted(slots, span.slots[skip:])] = np.arange(skip, len(span.slots))
        masks.append(position <= np.arange(span.start, len(span.slots))[:, None])
    visible = np.concatenate(masks)
    return Block(first_row + np.arange(len(visible))[None], slots[None], visible[None])


def _similar(blocks: list[Block]) -> Iterator[list[Block]]:
    """Group blocks while padding them to one size costs less than another call would."""
    group: list[Block] = []
    queries = keys = needed = 0
    for block in sorted(blocks, key=lambda b: ((b.rows.size - 1).bit_length(), b.slots.size)):
        q, k = block.rows.size, block.slots.size
        padded_keys = (len(group) + 1) * max(keys, k)
        cost = (q + _GATHER_COST) * k
        waste = padded_keys * (max(queries, q) + _GATHER_COST) - needed - cost
        if group and (waste > _BLOCK_COST or padded_keys > _MOST_BLOCK_KEYS):
            yield group
            group, queries, keys, needed = [], 0, 0, 0
        group.append(block)
        queries, keys, needed = max(queries, q), max(keys, k), needed + cost
    yield group


def _stacked(blocks: list[Block]) -> Block:
    queries = max(block.rows.size for block in blocks)
    keys = max(block.slots.size for block in blocks)
    rows = np.full((len(blocks), queries), -1)
    # Pad with a slot in use: an unwritten one may hold NaN, which a mask does not hide.
    slots = np.full((len(blocks), keys), blocks[0].slots[0, 0])
    visible = np.zeros((len(blocks), queries, keys), dtype=bool)
    for i, block in enumerate(blocks):
        q, k = block.rows.size, block.slots.size
        rows[i, :q], slots[i, :k], visible[i, :q, :k] = block.rows, block.slots, block.visible
        visible[i, q:, 0] = True
    return Block(rows, slots, visible)
