"""Policy and reward back ends. Importing this loads none of torch, transformers and vLLM."""

from stepmine.models.backends import (
    chat_frame,
    check_policy,
    check_reward,
    continues_turns,
    open_policy,
    open_reward,
)
from stepmine.models.calibration import Calibration
from stepmine.models.common import ModelInfo

__all__ = [
    "Calibration",
    "ModelInfo",
    "chat_frame",
    "check_policy",
    "check_reward",
    "continues_turns",
    "open_policy",
    "open_reward",
]
