"""From a spec to an engine.

Raises UsageError for a model that cannot run here, and PolicyUnavailable if memory is short.
"""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from stepmine.models import hub
from stepmine.models.classifier import load_classifier
from stepmine.models.torch.attention import Unsupported
from stepmine.models.torch.decoder import Decoder
from stepmine.models.torch.engine import Engine
from stepmine.models.torch.scorer import Scorer
from stepmine.models.torch.sequence import Vocabulary
from stepmine.schemas.errors import PolicyUnavailable, UsageError
from stepmine.schemas.model_specs import ModelSpec, PolicySpec, RewardSpec


def load_engine(spec: PolicySpec, stop: threading.Event, layers: Sequence[int] = ()) -> Engine:
    model, missing = hub.load_weights(spec, AutoModelForCausalLM, _dtype(spec))
    if missing:  # transformers would fill them at random.
        raise UsageError(
            f"{spec.model} lacks weights of a causal language model, such as {min(missing)}. "
            f"Check {spec.section}.model."
        )
    tokenizer = hub.load_tokenizer(spec)
    ends = model.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
    vocabulary = Vocabulary(tokenizer, frozenset(ends))
    return Engine(_decoder(spec, model, stop, layers), vocabulary, spec.batch_size)


def load_scorer(spec: RewardSpec, stop: threading.Event) -> Scorer:
    model, bias = load_classifier(spec, _dtype(spec))
    vocabulary = Vocabulary(hub.load_tokenizer(spec), frozenset())
    return Scorer(_decoder(spec, model, stop), vocabulary, bias)


def _decoder(
    spec: ModelSpec, model: Any, stop: threading.Event, layers: Sequence[int] = ()
) -> Decoder:
    device = _device(spec)
    try:
        return Decoder(model.eval().to(device), spec.cache_mb, stop, layers)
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


def _dtype(spec: ModelSpec) -> str:
    """Most CPUs have no fast 16-bit products; on a GPU, "auto" is the checkpoint's own type."""
    return "float32" if _device(spec).type == "cpu" and spec.dtype == "auto" else spec.dtype
