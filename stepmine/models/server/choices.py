"""Reading an answer of the completions API. One of another shape raises a built-in error."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

from stepmine.models.common import first_stop
from stepmine.schemas.records import Completion, Finish, SampleRequest

_MATCHED = ("stop_reason", "matched_stop")  # vLLM's field, and SGLang's.
_CHAT_PARTS = ("thinking", "call")


def stop_tokens(answer: Any) -> set[int]:
    """The ids of the tokens that the server names as having ended its samples."""
    named = (choice.get(field) for choice in answer["choices"] for field in _MATCHED)
    return {token for token in named if isinstance(token, int)}


def read_choices(
    answer: Any, request: SampleRequest, tokens: Mapping[int, str], endpoint: str
) -> list[Completion]:
    """`tokens` has the text of each of `stop_tokens`."""
    choices = sorted(answer["choices"], key=lambda choice: choice.get("index", 0))[: request.n]
    if not choices:
        raise ValueError("no choices")
    usage = answer.get("usage") or {}
    prompt_tokens = int(usage.get("prompt_tokens") or 0)
    cached_tokens = int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
    # The API counts tokens for all choices together: share them out by length.
    total = int(usage.get("completion_tokens") or 0)
    endings = [_ending(choice, request, tokens) for choice in choices]
    parts = [
        [text, *(_encodable(choice.get(key) or "") for key in _CHAT_PARTS)]
        for choice, (text, _, _) in zip(choices, endings, strict=True)
    ]
    ends = [0, *accumulate(sum(map(len, own)) + 1 for own in parts)]
    shares = [b - a for a, b in pairwise(total * end // ends[-1] for end in ends)]
    return [
        Completion(
            *endings[i],
            generated_tokens=share,
            prompt_tokens=0 if i else prompt_tokens,
            cached_tokens=0 if i else min(cached_tokens, prompt_tokens),
            endpoint=endpoint,
            thinking=parts[i][1],
            call=None if choice.get("call") is None else parts[i][2],
        )
        for i, (choice, share) in enumerate(zip(choices, shares, strict=True))
    ]


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which nothing downstream could encode."""
    return text.encode(errors="replace").decode()


def _ending(
    choice: dict[str, Any], request: SampleRequest, tokens: Mapping[int, str]
) -> tuple[str, Finish, str | None]:
    text, stops = _encodable(choice["text"]), request.stop
    if found := first_stop(text, stops):  # The server kept the stop string, or ran past it.
        return text[: found[0]], Finish.STOP, found[1]
    match choice["finish_reason"]:
        case "length":
            return text, Finish.LENGTH, None
        case "eos" | "eos_token":
            return text, Finish.END, None
        case "stop" | "stop_sequence" if not (stops or request.run_past):
            return text, Finish.END, None
        case "stop" | "stop_sequence":
            for field in choice.keys() & _MATCHED:
                stop = tokens.get(choice[field], choice[field])
                if stop in request.run_past:
                    return text.removesuffix(stop), Finish.STOP, stop
                if stop not in stops:
                    return text, Finish.END, None
                return _without_remnant(text, (stop,)), Finish.STOP, stop
            return _without_remnant(text, stops), Finish.STOP, None
    # An aborted or filtered text must not pass for a whole step.
    raise ValueError("unfinished")


def _without_remnant(text: str, stops: tuple[str, ...]) -> str:
    """Some servers cut off only the last token of a stop string, and leave its beginning."""
    beginnings = (stop[:end] for stop in stops for end in range(1, len(stop)))
    return text.removesuffix(max(filter(text.endswith, beginnings), key=len, default=""))
