"""Policy and reward back ends. Importing this loads none of torch, transformers and vLLM."""

from stepmine.models.calibration import Calibration
from stepmine.models.common import ModelInfo
from stepmine.models.policy import chat_frame, check_policy, open_policy
from stepmine.models.reward import check_reward, open_reward

__all__ = [
    "Calibration",
    "ModelInfo",
    "chat_frame",
    "check_policy",
    "check_reward",
    "open_policy",
    "open_reward",
]
