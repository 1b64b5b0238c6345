"""The two kinds of reward model. A back end supplies only the logits."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence

from stepmine.models.calibration import Calibration
from stepmine.schemas.errors import RequestRejected
from stepmine.schemas.records import ScoreRequest

Head = Callable[[list[str], str], Awaitable[Sequence[float]]]
"""From texts and their affinity to the head's logit at each one's last token."""
Pooler = Callable[[str, str], Awaitable[Sequence[Sequence[float]]]]
"""From a text and its affinity to the head's logits at each step token."""

TEMPLATE = (
    "<|im_start|>system\nPlease reason step by step, and put your final answer within \\boxed{}."
    "<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{steps}<|im_end|>"
)
"""The layout that Qwen's process reward models were trained on."""

_FIELD = re.compile(r"\{(question|steps)\}")
_CHAT_MARKER = re.compile(r"<(?=\|\w+\|>)")


class LastTokenReward:
    """Scores each text at its end."""

    def __init__(self, head: Head, calibration: Calibration) -> None:
        self._head = head
        self._calibration = calibration

    async def score(self, request: ScoreRequest) -> list[float]:
        texts = [text + self._calibration.closing_token for text in request.texts]
        return self._calibration.scores(await self._head(texts, request.affinity) if texts else ())


class PerStepReward:
    """Scores every step of a solution in one pass, as Qwen2.5-Math-PRM does."""

    def __init__(self, pooler: Pooler, calibration: Calibration) -> None:
        assert calibration.step_token
        self._pooler = pooler
        self._calibration = calibration
        self._token = calibration.step_token

    async def score(self, request: ScoreRequest) -> list[float]:
        """No cache serves these models, so a beginning is read off a text that goes on from it."""
        beginnings = {steps[:end] for steps in request.steps for end in range(len(steps))}
        longest = [steps for steps in dict.fromkeys(request.steps) if steps not in beginnings]
        found = await asyncio.gather(*(self._logits(request, steps) for steps in longest))
        logits = {
            steps[: index + 1]: logit
            for steps, own in zip(longest, found, strict=True)
            for index, logit in enumerate(own)
        }
        return self._calibration.scores(logits[steps] for steps in request.steps)

    async def _logits(self, request: ScoreRequest, steps: Sequence[str]) -> list[float]:
        parts = {
            "question": self._plain(request.question),
            "steps": "".join(self._plain(step) + self._token for step in steps),
        }
        text = _FIELD.sub(
            lambda field: parts[field[1]], self._calibration.step_template or TEMPLATE
        )
        rows = await self._pooler(text, request.affinity)
        if len(rows) != len(steps) or not all(len(row) in (1, 2) for row in rows):
            raise RequestRejected(
                f"The reward model gave {len(rows)} outputs for {len(steps)} steps. Each needs "
                f"one, of 1 or 2 logits. Check that {self._token} (its step_token) is the "
                "token of the pooler's step_tag_id."
            )
        return [row[1] - row[0] if len(row) == 2 else row[0] for row in rows]

    def _plain(self, text: str) -> str:
        """Text must not be taken for the end of a step, or for a marker of the template."""
        text = _CHAT_MARKER.sub("< ", text)
        return text.replace(self._token, " ".join(self._token) if self._token[1:] else " ")
