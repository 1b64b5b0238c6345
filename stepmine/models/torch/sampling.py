"""Picks tokens by inverting the cumulative distribution, so one uniform number decides each."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stepmine.models.torch.decoder import Decoder

_COLDEST = 1e-5  # A lower temperature is greedy.
_LIKELY_NUCLEUS = 128  # Tokens. Sorting the whole vocabulary is slow, and seldom needed.


class Draw(NamedTuple):
    slot: int
    """The cache slot of the token before the one to pick."""
    temperature: float
    top_p: float
    uniform: float


def pick_tokens(decoder: Decoder, draws: Sequence[Draw]) -> list[int]:
    """A token for each draw. It does not depend on what else is in the batch."""
    rows: dict[int, int] = {}
    settings = defaultdict(list)
    for i, draw in enumerate(draws):
        rows.setdefault(draw.slot, len(rows))
        settings[draw.temperature, draw.top_p].append(i)
    logits = decoder.logits(np.array(list(rows)))
    tokens = np.empty(len(draws), dtype=np.int64)
    for (temperature, top_p), indices in settings.items():
        own = logits[[rows[draws[i].slot] for i in indices]]
        uniforms = torch.tensor([draws[i].uniform for i in indices], device=logits.device)
        tokens[indices] = pick(own, temperature, top_p, uniforms).cpu().numpy()
    return list(tokens.tolist())


def pick(logits: Tensor, temperature: float, top_p: float, uniforms: Tensor) -> Tensor:
    """One token for each row of `logits`, which it overwrites, and each number in [0, 1)."""
    best, tokens = logits.max(-1)
    if not best.isfinite().all():
        raise FloatingPointError("the model's logits overflowed; try another policy.dtype")
    if temperature < _COLDEST:
        return tokens
    weights = logits.sub_(best[:, None]).div_(temperature).exp_()
    if top_p < 1:
        weights.masked_fill_(weights < _nucleus_floor(weights, top_p), 0)
    cumulative = weights.cumsum_(-1)
    # In (0, total], where the first entry to reach it has a weight above zero.
    targets = (1 - uniforms[:, None]).clamp_(min=1e-12) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets)[:, 0]


def _nucleus_floor(weights: Tensor, top_p: float) -> Tensor:
    """Per row, the least weight among the fewest tokens that hold `top_p` of the total."""
    needed = weights.sum(-1, keepdim=True) * top_p
    top = weights.topk(min(_LIKELY_NUCLEUS, weights.shape[-1])).values
    floor = _weight_reaching(top, needed)
    flat = (top.sum(-1, keepdim=True) < needed)[:, 0]
    if flat.any():
        floor[flat] = _weight_reaching(weights[flat].sort(descending=True).values, needed[flat])
    return floor


def _weight_reaching(descending: Tensor, needed: Tensor) -> Tensor:
    at = torch.searchsorted(descending.cumsum(-1), needed)
    return descending.gather(-1, at.clamp_(max=descending.shape[-1] - 1))
