"""A transformer whose keys, values and hidden states live in numbered slots."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from stepmine.models.torch.attention import TreeAttention, Unsupported, attend
from stepmine.models.torch.linear import pack_linears
from stepmine.models.torch.plan import Span, plan_pass

_ATTENTION = "stepmine_tree"
_WINDOWS = ("sliding_window", "attention_chunk_size")
_PLAIN_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_TRIAL_TOKENS = 12
_ROWS_ON_CPU, _ROWS_ON_GPU = 384, 2048

AttentionInterface.register(_ATTENTION, attend)


class Decoder:
    """Wraps a language model or a classifier. Raises Unsupported if it would run wrongly."""

    def __init__(
        self, model: Any, cache_mb: int, stop: threading.Event, probed: Sequence[int] = ()
    ) -> None:
        """The outputs of the `probed` layers, counted from 1, are kept beside the final ones."""
        config = model.config.get_text_config()
        if not model.is_backend_compatible():
            raise Unsupported("its code does not use transformers' attention interface")
        if odd := set(getattr(config, "layer_types", None) or ()) - _PLAIN_LAYERS:
            raise Unsupported(f"it has layers of type {', '.join(sorted(odd))}")
        self.device: torch.device = model.device
        self.context = _context_length(config)
        self.rows = _ROWS_ON_CPU if self.device.type == "cpu" else _ROWS_ON_GPU
        """The most tokens that one pass should take."""
        self._model = model
        self._classifies = model.get_output_embeddings() is None
        self._stop = stop
        self._heads: int = config.num_attention_heads

        kv_heads = getattr(config, "num_key_value_heads", None) or self._heads
        size = getattr(config, "head_dim", None) or config.hidden_size // self._heads
        layers, width = config.num_hidden_layers, self._head.in_features
        probed_shape = len(probed), config.hidden_size
        slot_values = layers * 2 * kv_heads * size + width + math.prod(probed_shape)
        slot_bytes = slot_values * model.dtype.itemsize
        self.capacity: int = max(cache_mb * 2**20 // slot_bytes, 2 * _TRIAL_TOKENS)
        # On a CPU, pages that are never written cost no memory.
        like = {"dtype": model.dtype, "device": self.device}
        self._store = torch.empty(layers, self.capacity, 2, kv_heads, size, **like)
        self._hidden = torch.empty(self.capacity, width, **like)
        self._probed = probed
        self._probed_states = torch.empty(self.capacity, *probed_shape, **like)
        self._replace_attention(config.vocab_size)

    def compute(self, spans: Sequence[Span]) -> None:
        """Fill the spans' new slots. Their other slots are filled already, or by another span."""
        plan = plan_pass(spans)
        output = self._model.base_model(
            input_ids=self._tensor(plan.tokens)[None],
            position_ids=self._tensor(plan.positions)[None],
            use_cache=False,
            output_hidden_states=bool(self._probed),
            tree_attention=TreeAttention(plan, self._store, self._heads, self._stop),
        )
        slots = self._tensor(plan.slots)
        self._hidden[slots] = output.last_hidden_state[0]
        for index, layer in enumerate(self._probed):
            self._probed_states[slots, index] = output.hidden_states[layer][0]

    def mean_states(self, slots: np.ndarray) -> np.ndarray:
        """Each probed layer's mean over filled slots."""
        return self._probed_states[self._tensor(slots)].float().mean(dim=0).cpu().numpy()

    def logits(self, slots: np.ndarray) -> Tensor:
        """The head's float32 outputs at each filled slot."""
        logits: Tensor = self._head(self._hidden[self._tensor(slots)])
        return logits.float()

    @property
    def _head(self) -> Any:
        return self._model.score if self._classifies else self._model.get_output_embeddings()

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _replace_attention(self, vocabulary: int) -> None:
        """Switch to our attention, and check on two random texts that the logits stay the same."""
        n, half = _TRIAL_TOKENS, _TRIAL_TOKENS // 2
        texts = np.random.default_rng(0).integers(vocabulary // 8, vocabulary // 2, (2, n))
        slots = np.arange(2 * n).reshape(2, n)
        if self._classifies:  # Its own forward pass returns the last token's logit alone.
            output = self._model.base_model(self._tensor(texts), use_cache=False)
            logits = self._head(output.last_hidden_state)
        else:
            logits = self._model(self._tensor(texts), use_cache=False).logits
        expected = logits.float().flatten(0, 1)
        try:
            self._model.set_attn_implementation(_ATTENTION)
            pack_linears(self._model)
            for start, end in (0, half), (half, n):
                self.compute(
                    [Span(texts[i, start:end].tolist(), slots[i, :end], i) for i in range(2)]
                )
            error = (self.logits(slots.ravel()) - expected).norm() / (expected.norm() + 1e-30)
        except (AttributeError, LookupError, RuntimeError, TypeError) as fault:
            if isinstance(fault, torch.OutOfMemoryError):
                raise
            raise Unsupported(f"a trial pass failed with {fault!r}") from fault
        if not error < (1e-3 if self._store.dtype == torch.float32 else 0.1):
            raise Unsupported(f"a trial pass is {error:.1%} off transformers' own logits")


def _context_length(config: Any) -> int:
    """The longest text on which attention is plainly causal and positions keep their meaning."""
    limits = [getattr(config, name, None) for name in ("max_position_embeddings", *_WINDOWS)]
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # Rescales every position once one text is longer.
        limits.append(rope.get("original_max_position_embeddings"))
    return min(filter(None, limits), default=2048)
