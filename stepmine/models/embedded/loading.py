"""From a policy spec to an engine."""

import threading
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging as transformers_logging

from stepmine.models import hub
from stepmine.models.embedded.attention import Unsupported
from stepmine.models.embedded.decoder import Decoder
from stepmine.models.embedded.engine import Engine
from stepmine.models.embedded.sequence import Vocabulary
from stepmine.schemas.errors import PolicyUnavailable, UsageError
from stepmine.schemas.job import PolicySpec


def load_engine(spec: PolicySpec, stop: threading.Event) -> Engine:
    """Raises UsageError for a model that cannot run here, PolicyUnavailable if memory is short."""
    device = _device(spec.device)
    try:
        model, tokenizer = _load(spec, device)
        decoder = Decoder(model.to(device), spec.cache_mb, stop)
    except Unsupported as reason:
        raise UsageError(
            f"The torch back end cannot run {spec.model}: {reason}. "
            "Set policy.backend to vllm or server."
        ) from None
    except RuntimeError as error:
        raise PolicyUnavailable(
            f"Cannot start {spec.model} on {device}: {hub.summary(error)} "
            "If memory is short, lower policy.cache_mb or choose a smaller model."
        ) from error
    ends = model.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
    return Engine(decoder, Vocabulary(tokenizer, frozenset(ends)), spec.batch_size)


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in usable:
        raise UsageError(f"policy.device is {name}, but torch finds only {', '.join(usable)}.")
    return torch.device(name)


def _load(spec: PolicySpec, device: torch.device) -> tuple[Any, Any]:
    transformers_logging.disable_progress_bar()
    # Most CPUs have no fast 16-bit products; on a GPU, "auto" is the checkpoint's own type.
    dtype = "float32" if spec.dtype == "auto" and device.type == "cpu" else spec.dtype
    try:
        model, report = AutoModelForCausalLM.from_pretrained(
            spec.model,
            revision=spec.revision,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
        )
        tokenizer = hub.load_tokenizer(spec)
    except Exception as error:  # Each file format has errors of its own.
        raise UsageError(
            f"Cannot load {spec.model} as a causal language model: {hub.summary(error)} "
            "Check policy.model."
        ) from error
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random.
        raise UsageError(
            f"{spec.model} lacks weights of a causal language model, such as {missing[0]}. "
            "Check policy.model."
        )
    return model.eval(), tokenizer
