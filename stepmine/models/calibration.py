"""How a reward checkpoint's logit becomes a score, as the checkpoint itself tells."""

import json
import logging
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from stepmine.models import hub
from stepmine.schemas.errors import RequestRejected, UsageError
from stepmine.schemas.model_specs import Objective, RewardSpec

log = logging.getLogger(__name__)

CONFIG_KEY = "stepmine_reward"
"""Where `config.json` holds a `Calibration`'s fields."""

VALUE_HEAD = "value_head.bin"
RSTAR_SCALE = 5.0
_QWEN_PRM, _QWEN_STEP = "Qwen2ForProcessRewardModel", "<extra_0>"
NATURAL_SCALE = 2.0
"""If a logit is log odds, `tanh(logit / 2)` is the expected reward."""


@dataclass(frozen=True)
class Calibration:
    scale: float
    bias: float = 0.0
    closing_token: str = ""
    beats_chance: bool | None = None
    """On held-out examples; None if that was not measured."""
    objective: Objective = "ppm"
    step_token: str | None = None
    """Set for a model that scores every step in one pass, at this token."""
    step_template: str | None = None

    def scores(self, logits: Iterable[float]) -> list[float]:
        logits = list(logits)
        if not all(map(math.isfinite, logits)):
            raise RequestRejected("The reward model's logit is not finite. Try a wider dtype.")
        return [math.tanh((logit + self.bias) / self.scale) for logit in logits]


def read_calibration(spec: RewardSpec) -> Calibration:
    """What the job sets, and for the rest what the checkpoint says. Raises UsageError."""
    given = spec.model_dump(include={each.name for each in fields(Calibration)}, exclude_none=True)
    calibration = _per_step(given) if spec.step_token else _read(spec, given)
    if calibration.step_token and spec.backend == "torch":
        raise UsageError(
            f"{spec.model} scores each step at a token of its own, which takes vLLM. "
            f"Set {spec.section}.backend to server or vllm."
        )
    return calibration


def _per_step(given: dict[str, Any]) -> Calibration:
    return replace(Calibration(NATURAL_SCALE, objective="prm"), **given)


def _read(spec: RewardSpec, given: dict[str, Any]) -> Calibration:
    if spec.backend != "server":
        return Calibration(**_recorded(spec, given) | given)
    if spec.checkpoint is None and given.keys() >= {"scale", "closing_token"}:
        return Calibration(**given)
    try:
        source = spec.model_copy(update={"model": spec.checkpoint or spec.model})
        return Calibration(**_recorded(source, given) | given)
    except UsageError as error:
        key = spec.section
        raise UsageError(
            f"A server does not tell how to read {spec.model}'s logits. Set {key}.checkpoint to "
            f"its folder, or set {key}.scale and {key}.closing_token, or for a per-step model "
            f"{key}.step_token. ({error})"
        ) from None


def _recorded(spec: RewardSpec, given: dict[str, Any]) -> dict[str, Any]:
    config, _ = hub.read_config(spec)
    if CONFIG_KEY in config:
        return dict(config[CONFIG_KEY])
    if _QWEN_PRM in (config.get("architectures") or ()):
        return asdict(_per_step({"step_token": _QWEN_STEP}))
    if not is_classifier(config):
        if hub.optional_file(spec, VALUE_HEAD) is None:
            raise UsageError(
                f"{spec.model} is no reward model: it is not a sequence classifier, and has no "
                f"{VALUE_HEAD}. Make one with `stepmine train reward`."
            )
        if spec.backend == "server":
            raise UsageError(f"vLLM cannot serve {VALUE_HEAD}. Run `stepmine convert-reward`.")
        return {"scale": RSTAR_SCALE}  # Its bias is with its weights, and is added on loading.
    if (labels := len(config.get("id2label", range(2)))) != 1:
        raise UsageError(f"{spec.model} has {labels} outputs, and a reward model has one.")
    guess = {"scale": NATURAL_SCALE, "closing_token": _closing_token(spec, config)}
    if guessed := [f"{spec.section}.{key}={guess[key]!r}" for key in guess if key not in given]:
        log.warning(
            "%s does not record how it was trained. Taking %s, as for TRL's RewardTrainer.",
            spec.model,
            " and ".join(guessed),
        )
    return guess


def is_classifier(config: dict[str, Any]) -> bool:
    names = config.get("architectures") or ()
    return any(name.endswith("ForSequenceClassification") for name in names)


def _closing_token(spec: RewardSpec, config: dict[str, Any]) -> str:
    """TRL appends the end-of-text token. If that also pads, the head read the token before it."""
    file = hub.optional_file(spec, "tokenizer_config.json")
    tokens = json.loads(file.read_bytes()) if file else {}
    end, pad = (
        token["content"] if isinstance(token, dict) else token
        for token in (tokens.get("eos_token"), tokens.get("pad_token"))
    )
    return "" if pad in (end, None) or config.get("pad_token_id") is None else str(end or "")
