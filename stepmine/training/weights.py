"""The model to be trained: its tokens, its head and its adapters."""

from collections.abc import Mapping
from typing import Any

import torch

from stepmine.models import hub
from stepmine.training.request import TrainRequest
from stepmine.training.vocabulary import extended_tokenizer


def prepare(request: TrainRequest, dtype: str) -> tuple[Any, Any]:
    """The model and its tokenizer, with each marker as one special token."""
    model, lacks_head = hub.load_weights(request.base, dtype, classifier=request.kind == "reward")
    if lacks_head:
        torch.nn.init.zeros_(model.score.weight)  # Untrained, it prefers nothing.
    tokenizer, spellings = extended_tokenizer(request)
    added = _embed(model, tokenizer, spellings)
    if request.spec.lora_rank:
        model = _with_adapters(model, request, added)
    return model, tokenizer


@torch.no_grad()
def _embed(model: Any, tokenizer: Any, spellings: Mapping[str, list[int]]) -> list[int]:
    """Embed each new token as the mean of its former pieces. Returns their ids."""
    model.config.pad_token_id = tokenizer.pad_token_id
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64, mean_resizing=False)
        for layer in _embeddings(model):  # Rows past the vocabulary must stay unlikely.
            layer.weight[len(tokenizer) :] = layer.weight[: len(tokenizer)].mean(0)
    ids: list[int] = tokenizer.convert_tokens_to_ids(list(spellings))
    for layer in _embeddings(model):
        for token_id, spelling in zip(ids, spellings.values(), strict=True):
            layer.weight[token_id] = layer.weight[spelling].mean(0)
    return ids


def _embeddings(model: Any) -> list[Any]:
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    return [layer for layer in layers if layer is not None]


def _with_adapters(model: Any, request: TrainRequest, added: list[int]) -> Any:
    from peft import LoraConfig, get_peft_model

    rank = request.spec.lora_rank
    assert rank is not None
    layers = _embeddings(model)
    if layers[0].weight is layers[-1].weight:  # peft follows tied weights by itself.
        layers = layers[:1]
    names = [name for name, module in model.named_modules() if module in layers]
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        task_type="CAUSAL_LM" if request.kind == "policy" else "SEQ_CLS",
        trainable_token_indices=dict.fromkeys(names, added) if added else None,
    )
    model = get_peft_model(model, config)
    if (head := model.get_output_embeddings()) is not None and not hasattr(head, "bias"):
        head.bias = head.token_adapter.base_layer.bias  # TRL's loss reads it; peft hides it.
    return model
