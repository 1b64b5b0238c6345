"""The prober: a small network that says from a draft's hidden states whether to retrieve."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stepmine.models import hub
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import PolicySpec
from stepmine.store.models import read_record

WEIGHTS = "prober.safetensors"
_DEPTHS = (6 / 18, 8 / 18, 10 / 18, 12 / 18, 14 / 18)
"""Probing-RAG's five layers of Gemma-2B's eighteen."""


@dataclass(frozen=True)
class ProbedLayers:
    """The model whose hidden states a prober reads, and which of its layers."""

    model: str
    weights: str | None
    """The commit on the Hub, or a folder's fingerprint."""
    layers: tuple[int, ...]
    style: str
    """Whether the drafts are in code or in prose."""

    @classmethod
    def of(cls, spec: PolicySpec, layers: tuple[int, ...], style: str) -> "ProbedLayers":
        """With no `layers`, five middle ones. Raises UsageError if the model lacks one."""
        hub.require_extra(spec)
        config, commit = hub.read_config(spec)
        config = config.get("text_config", config)
        count = config.get("num_hidden_layers") or config.get("n_layer", 0)
        layers = tuple(sorted({*layers} or {max(1, round(count * depth)) for depth in _DEPTHS}))
        if layers[-1] > count:
            raise UsageError(
                f"{spec.model} has {count} layers, and so no layer {layers[-1]}. "
                "Check retrieval.layers, or that the prober was made for this model."
            )
        return cls(spec.model, commit or hub.fingerprint(spec.model), layers, style)


def read_prober(folder: str) -> tuple[ProbedLayers, float]:
    """What a prober was trained on, and the expected gain over which it retrieves."""
    record = read_record(folder)
    if not (record.keys() >= {"tap", "threshold"} and Path(folder, WEIGHTS).is_file()):
        raise UsageError(
            f"{folder} holds no prober. Make drafts with `stepmine draft JOB`, and train one with "
            "`stepmine train prober`."
        )
    layers = ProbedLayers(**record["tap"] | {"layers": tuple(record["tap"]["layers"])})
    return layers, record["threshold"]


class Prober:
    """One hidden layer for each of the policy's layers. Their logits are averaged."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = weights

    @classmethod
    def load(cls, folder: str) -> "Prober":
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            return cls(load_file(Path(folder, WEIGHTS)))
        except (OSError, SafetensorError) as error:
            raise UsageError(f"Cannot load the prober {folder}: {hub.summary(error)}") from None

    def read(self, states: np.ndarray) -> tuple[float, float]:
        """The chance that a draft is correct, and that one with passages would be.

        `states` has a row for each layer. A prober without foresight takes the second for certain.
        """
        w = self._weights
        hidden = (
            np.einsum("lw,lwh->lh", (states - w["mean"]) / w["spread"], w["inner"]) + w["shift"]
        )
        logits = np.einsum("lh,lho->o", hidden * _sigmoid(hidden), w["outer"]) / len(hidden)
        confidence, *prospect = _sigmoid(logits + w["bias"]).tolist()
        return confidence, prospect[0] if prospect else 1.0


def _sigmoid(values: np.ndarray) -> np.ndarray:
    result: np.ndarray = np.exp(-np.logaddexp(0, -values.astype(float)))
    return result
