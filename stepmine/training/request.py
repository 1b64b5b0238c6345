"""Everything that a trainer's process needs to know."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepmine.schemas.model_specs import ModelSpec
from stepmine.schemas.train_specs import RewardTrainSpec, TrainSpec


@dataclass(frozen=True)
class TrainRequest:
    kind: str
    """`policy` or `reward`."""
    spec: TrainSpec
    base: ModelSpec
    data: Path
    """A `trl` export."""
    work: Path
    """The folder for checkpoints, and for the model until it is fully saved."""
    record: dict[str, Any]
    """What is known before training, to be saved with the model."""

    @property
    def objective(self) -> Any:
        """`policy`, or what the reward model is to learn."""
        return self.spec.objective if isinstance(self.spec, RewardTrainSpec) else "policy"

    @property
    def model(self) -> Path:
        return self.work / "model"
