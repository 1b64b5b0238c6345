"""The base model's tokenizer, with the tokens that training adds."""

from typing import Any

from transformers import AddedToken

from stepmine.formats.rstar import Rstar
from stepmine.models import hub
from stepmine.schemas.errors import UsageError
from stepmine.training.request import TrainRequest

_PAD = "<|pad|>"


def extended_tokenizer(request: TrainRequest) -> tuple[Any, dict[str, list[int]]]:
    """With each marker as one special token; and for each new token, the ids that spelt it."""
    tokenizer = hub.load_tokenizer(request.base)
    if tokenizer.eos_token is None:
        raise UsageError(f"The tokenizer of {request.base.model} has no end-of-text token.")
    # Data that is no export, or one of the first release, names no markers.
    markers = (request.record["data"]["manifest"] or {}).get("markers", Rstar.markers)
    # A classifier reads the last token that is not padding, so the closing token must not pad.
    pads_with_end = tokenizer.pad_token in (None, tokenizer.eos_token)
    spellings = {
        token: tokenizer.encode(token, add_special_tokens=False)
        for token in ([*markers, _PAD] if pads_with_end else markers)
        if token not in tokenizer.get_added_vocab()
    }
    tokenizer.add_tokens([AddedToken(token, special=True, normalized=False) for token in spellings])
    if pads_with_end:
        tokenizer.pad_token = _PAD
    return tokenizer, spellings
