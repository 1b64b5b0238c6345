"""Attention over cache slots, plugged into transformers' attention interface."""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stepmine.models.torch.plan import BatchPlan, Block


class Unsupported(Exception):
    """The model's attention is not the plain causal kind."""


class Interrupted(Exception):
    """The engine was told to stop during a pass."""


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """The function that each layer calls, with states of [1, heads, rows, head size]."""
    for option in ("softcap", "s_aux", "position_bias"):
        if options.get(option) is not None:
            raise Unsupported(f"its attention uses {option}")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    output = options["tree_attention"](module.layer_idx, query[0], key[0], value[0], scale)
    return output[None], None


class TreeAttention:
    """Carries out one plan, layer by layer, on a store of [layers, slots, 2, KV heads, size]."""

    def __init__(self, plan: BatchPlan, store: Tensor, heads: int, stop: threading.Event) -> None:
        self._store = store
        self._stop = stop
        self._slots = torch.from_numpy(plan.slots).to(store.device)
        self._own = [_Reader(block, store, heads) for block in plan.own]
        self._shared = [
            (slice(block.rows[0, 0], block.rows[0, -1] + 1), _Reader(block, store, heads))
            for block in plan.shared
        ]
        # Where each row lies among the own blocks' padded results.
        padded = np.concatenate([block.rows.ravel() for block in plan.own])
        self._unpad = torch.from_numpy(np.argsort(padded)[-len(plan.slots) :]).to(store.device)

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        """Store the rows' keys and values, and return their outputs as [rows, heads, size]."""
        if self._stop.is_set():
            raise Interrupted
        store = self._store[layer]
        store.index_copy_(
            0, self._slots, torch.stack([key.transpose(0, 1), value.transpose(0, 1)], 1)
        )
        query = query.transpose(0, 1)
        outputs, masses = zip(*(read(query, store, scale) for read in self._own), strict=True)
        output = torch.cat(outputs).index_select(0, self._unpad)
        if self._shared:
            mass = torch.cat(masses).index_select(0, self._unpad)
            for rows, read in self._shared:
                # A softmax over two sets of keys is the two softmaxes, weighted by their masses.
                shared_output, shared_mass = read(query, store, scale)
                weight = torch.sigmoid(shared_mass - mass[rows])
                output[rows].lerp_(shared_output, weight.to(output.dtype))
        return output


class _Reader:
    """One block, on the device."""

    def __init__(self, block: Block, store: Tensor, heads: int) -> None:
        self._batch, self._queries = block.rows.shape
        self._group = heads // store.shape[3]
        self._rows = _index(np.maximum(block.rows.ravel(), 0), store.device)
        self._slots = _index(block.slots.ravel(), store.device)
        self._mask = None
        if block.visible is not None:
            visible = torch.from_numpy(block.visible).to(store.device)
            mask = torch.where(visible, 0.0, -torch.inf).to(store.dtype)
            self._mask = mask.repeat_interleave(self._group, dim=1)[:, None]

    def __call__(self, query: Tensor, store: Tensor, scale: float) -> tuple[Tensor, Tensor]:
        """Outputs of [rows, heads, size], and the logs of the softmax masses, [rows, heads, 1]."""
        _, _, kv_heads, size = store.shape
        states = _take(store, self._slots).view(self._batch, -1, 2, kv_heads, size)
        key, value = states.permute(2, 0, 3, 1, 4)
        # The heads that share a KV head become further queries, so no key is repeated.
        query = _take(query, self._rows).view(self._batch, self._queries, kv_heads, -1, size)
        query = query.transpose(1, 2).flatten(2, 3)
        kernel = _fused if query.is_cpu else _plain
        output, mass = kernel(query, key, value, self._mask, scale)
        return self._by_row(output), self._by_row(mass[..., None])

    def _by_row(self, result: Tensor) -> Tensor:
        split = torch.unflatten(result, 2, (self._queries, self._group)).transpose(1, 2)
        return split.reshape(self._batch * self._queries, -1, result.shape[-1])


def _index(indices: np.ndarray, device: torch.device) -> Tensor | slice:
    """A slice if the indices are consecutive, since a slice is read without a copy."""
    if (np.diff(indices) == 1).all():
        return slice(indices[0], indices[-1] + 1)
    return torch.from_numpy(indices).to(device)


def _take(source: Tensor, index: Tensor | slice) -> Tensor:
    return source[index] if isinstance(index, slice) else source.index_select(0, index)


def _fused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    # The kernel behind scaled_dot_product_attention, which also returns the softmax masses.
    return torch._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, attn_mask=mask, scale=scale
    )


def _plain(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    scores = (query.float() * scale) @ key.float().mT
    if mask is not None:
        scores += mask
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)
