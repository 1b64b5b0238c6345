"""Policy back ends. Importing this package loads none of torch, transformers and vLLM."""

from stepmine.models.common import ModelInfo
from stepmine.models.policy import chat_frame, check_policy, open_policy

__all__ = ["ModelInfo", "chat_frame", "check_policy", "open_policy"]
