"""Loading a reward checkpoint as a sequence classifier, be it one already or rStar's kind."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepmine.models import hub
from stepmine.models.calibration import (
    CONFIG_KEY,
    RSTAR_SCALE,
    VALUE_HEAD,
    Calibration,
    is_classifier,
)
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import RewardSpec


def has_value_head(spec: RewardSpec) -> bool:
    return not is_classifier(hub.read_config(spec)[0])


def load_classifier(spec: RewardSpec, dtype: str) -> tuple[Any, float]:
    """The model, and the bias of its head, for which a classifier has no place."""
    model, lacks_head = hub.load_weights(spec, dtype, classifier=True)
    if has_value_head(spec):
        return model, _attach_value_head(spec, model)
    if lacks_head:
        raise UsageError(f"{spec.model} lacks weights of a reward model, such as score.weight.")
    return model, 0.0


def convert_value_head(spec: RewardSpec, out: Path) -> float:
    """Save rStar's kind of checkpoint as a classifier that vLLM serves. Returns its bias."""
    model, bias = load_classifier(spec, "auto")
    setattr(model.config, CONFIG_KEY, asdict(Calibration(RSTAR_SCALE, bias)))
    model.save_pretrained(out)
    hub.load_tokenizer(spec).save_pretrained(out)
    return bias


def _attach_value_head(spec: RewardSpec, model: Any) -> float:
    import torch

    file = hub.optional_file(spec, VALUE_HEAD)
    if file is None:
        raise UsageError(f"{spec.model} has no {VALUE_HEAD}.")
    try:
        head = torch.load(file, map_location="cpu", weights_only=True)
        model.score.load_state_dict({"weight": head["v_head.summary.weight"]})
        return float(head["v_head.summary.bias"].item())
    except Exception as error:  # Unpickling has errors of every kind.
        raise UsageError(
            f"{file} must hold v_head.summary.weight, of shape [1, {model.score.in_features}], and "
            f"v_head.summary.bias: {hub.summary(error)}"
        ) from None
