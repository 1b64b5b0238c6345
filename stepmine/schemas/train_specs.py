"""The settings of `train`."""

from typing import Any, Self

from pydantic import (
    Field,
    model_validator,
)

from stepmine.schemas.model_specs import Objective
from stepmine.schemas.spec import Count, Operational, Spec


class TrainSpec(Spec):
    """The published settings for the policy."""

    model: Operational[str | None] = None
    epochs: float = Field(default=2, gt=0, allow_inf_nan=False)
    batch_size: Count = 128
    device_batch_size: Operational[Count] = 4
    learning_rate: float = Field(default=7e-6, gt=0, allow_inf_nan=False)
    max_length: Count = 4096
    lora_rank: Count | None = None
    save_steps: Operational[Count] = 200
    validation: float = Field(default=0.05, ge=0, lt=1)
    processes: Operational[Count | None] = None
    seed: int = Field(default=0, ge=0, lt=2**32)
    recipe: str = "sft"
    parameters: dict[str, Any] = Field(default={})
    trainer_args: dict[str, Any] = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if secret := next((name for name in self.trainer_args if name.endswith("hub_token")), None):
            raise ValueError(f"the settings are saved with the model; put {secret} in $HF_TOKEN")
        return self


RECIPES = {"ppm": "ppm", "prm": "step_labels", "orm": "outcome_labels", "q": "q_values"}


class RewardTrainSpec(TrainSpec):
    """The published settings for the PPM. Each objective has its own default recipe."""

    objective: Objective = "ppm"
    epochs: float = Field(default=1, gt=0, allow_inf_nan=False)
    batch_size: Count = 512
    recipe: str = "ppm"

    @model_validator(mode="before")
    @classmethod
    def _default_recipe(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and str(settings.get("objective")) in RECIPES:
            return {"recipe": RECIPES[settings["objective"]]} | settings
        return settings


class ProberTrainSpec(Spec):
    run: str | None = None
    foresight: bool = True
    max_problems: Count = 10_000
    hidden_size: int = Field(default=256, ge=1, le=4096)
    epochs: int = Field(default=3, ge=1, le=1000)
    batch_size: Count = 32
    learning_rate: float = Field(default=1e-3, gt=0, allow_inf_nan=False)
    folds: int = Field(default=5, ge=2, le=20)
    retrieval_cost: float = Field(default=0.05, ge=0, le=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
