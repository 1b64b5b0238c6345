"""From a spec to an engine.

Raises UsageError for a model that cannot run here, and PolicyUnavailable if memory is short.
"""

import threading
from collections.abc import Sequence
from typing import Any

import torch

from stepmine.models import hub
from stepmine.models.classifier import load_classifier
from stepmine.models.torch.attention import Unsupported
from stepmine.models.torch.decoder import Decoder
from stepmine.models.torch.engine import Engine
from stepmine.models.torch.sequence import Vocabulary
from stepmine.schemas.errors import PolicyUnavailable, UsageError
from stepmine.schemas.model_specs import ModelSpec, RewardSpec


def load_engine(spec: ModelSpec, stop: threading.Event, layers: Sequence[int]) -> Engine:
    device = _device(spec)
    # Most CPUs have no fast 16-bit products; on a GPU, "auto" is the checkpoint's own type.
    dtype = "float32" if device.type == "cpu" and spec.dtype == "auto" else spec.dtype
    if isinstance(spec, RewardSpec):
        model, bias = load_classifier(spec, dtype)
        ends: Any = None
    else:
        (model, _), bias = hub.load_weights(spec, dtype), 0.0
        ends = model.generation_config.eos_token_id
    tokenizer = hub.load_tokenizer(spec)
    ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
    try:
        decoder = Decoder(model.eval().to(device), spec.cache_mb, stop, layers)
    except Unsupported as reason:
        raise UsageError(
            f"The torch back end cannot run {spec.model}: {reason}. "
            f"Set {spec.section}.backend to vllm or server."
        ) from None
    except RuntimeError as error:
        raise PolicyUnavailable(
            f"Cannot start {spec.model} on {device}: {hub.summary(error)} "
            f"If memory is short, lower {spec.section}.cache_mb or choose a smaller model."
        ) from error
    return Engine(decoder, Vocabulary(tokenizer, frozenset(ends)), spec.batch_size, bias)


def _device(spec: ModelSpec) -> torch.device:
    name = spec.device
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in usable:
        raise UsageError(
            f"{spec.section}.device is {name}, but torch finds only {', '.join(usable)}."
        )
    return torch.device(name)
