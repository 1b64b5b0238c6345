"""Sampling from the engine."""

from typing import Any

from stepmine.models.common import draws, filled, first_stop
from stepmine.models.vllm.engine import VllmEngine
from stepmine.schemas.errors import RequestRejected
from stepmine.schemas.records import Completion, Finish, SampleRequest


class VllmPolicy:
    def __init__(self, engine: VllmEngine) -> None:
        self._engine = engine

    async def sample(self, request: SampleRequest) -> list[Completion]:
        from vllm import SamplingParams
        from vllm.sampling_params import RequestOutputKind

        parameters = SamplingParams(
            n=draws(request),
            seed=request.seed,
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
            stop=list(request.stop),
            skip_special_tokens=False,
            spaces_between_special_tokens=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        result = await self._engine.run("generate", request.prompt, parameters)
        outputs = sorted(result.outputs, key=lambda output: output.index)
        completions = [
            _completion(each, self._stop_text(each), result, request) for each in outputs
        ]
        return filled(completions, request.n)

    def _stop_text(self, output: Any) -> str | None:
        """A tuned model's marker may be a stop token, which vLLM names by its id."""
        reason: int | str | None = output.stop_reason
        return self._engine.token_text(reason) if isinstance(reason, int) else reason


def _completion(
    output: Any, matched: str | None, result: Any, request: SampleRequest
) -> Completion:
    text, stop = output.text, None
    if found := first_stop(text, request.stop):
        text, stop = text[: found[0]], found[1]
    elif matched in (*request.stop, *request.run_past):
        stop = matched
    elif output.finish_reason not in ("stop", "length"):
        raise RequestRejected(f"vLLM ended a sample as {output.finish_reason}.")
    finish = Finish.LENGTH if output.finish_reason == "length" else Finish.END
    first = output.index == 0
    return Completion(
        text,
        Finish.STOP if stop else finish,
        stop,
        generated_tokens=len(output.token_ids),
        prompt_tokens=len(result.prompt_token_ids) if first else 0,
        cached_tokens=(result.num_cached_tokens or 0) if first else 0,
    )
