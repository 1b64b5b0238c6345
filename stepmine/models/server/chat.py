"""The chat completions API. Its dialects are learnt as those of the completions API are."""

import json
from dataclasses import replace
from typing import Any

from stepmine.models.server.completions import Completer
from stepmine.models.server.endpoint import Endpoint
from stepmine.schemas.errors import RequestRejected
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.records import Chat, Message, SampleRequest

_ASKED = {"role": "user", "content": "Count to three."}
_BEGUN = {"role": "assistant", "content": "One, two,"}
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
_ENDED = {"continue_final_message": False, "add_generation_prompt": True}


def completer(spec: PolicySpec, endpoint: Endpoint, model: str) -> Completer:
    """For the API that the spec names."""
    if spec.api == "completions":
        return Completer(endpoint, model, spec.extra_body)
    arguments = {"chat_template_kwargs": spec.template_arguments} if spec.template_arguments else {}
    return ChatCompleter(endpoint, model, spec.extra_body | arguments)


class ChatCompleter(Completer):
    path = "chat/completions"
    _trial = SampleRequest("", seed=2**60, max_tokens=1, chat=Chat((_ASKED,)))

    async def continues_turns(self) -> bool:
        """Whether the server goes on with a begun message. Many ignore the request to.

        One that does has a shorter prompt than when it is told to end the message and begin anew.
        """
        begun = Chat((_ASKED, _BEGUN))
        ignoring = ChatCompleter(self._endpoint, self._model, {**self._extra_body, **_ENDED})
        try:
            (continued,) = await self.complete(replace(self._trial, chat=begun))
            (ended,) = await ignoring.complete(replace(self._trial, chat=begun))
        except RequestRejected:
            return False
        return continued.prompt_tokens < ended.prompt_tokens

    def _input(self, request: SampleRequest) -> dict[str, Any]:
        chat = request.chat
        assert chat is not None
        body: dict[str, Any] = {"messages": list(map(_on_the_wire, chat.messages))}
        return (
            body
            | ({"tools": chat.tools} if chat.tools else {})
            | (_CONTINUE if chat.continues_turn else {})
        )

    def _as_completions(self, answer: Any, request: SampleRequest) -> Any:
        continued = bool(request.chat and request.chat.continues_turn)
        return answer | {"choices": [_choice(each, continued) for each in answer["choices"]]}


def _on_the_wire(message: Message) -> Message:
    """The API takes arguments as JSON. Thinking is `reasoning` to vLLM, and has its older name."""
    sent = dict(message)
    if thinking := message.get("reasoning_content"):
        sent["reasoning"] = thinking
    if calls := message.get("tool_calls"):
        sent["tool_calls"] = [
            call | {"function": own | {"arguments": json.dumps(own["arguments"])}}
            for call in calls
            for own in [call["function"]]
        ]
    return sent


def _choice(choice: dict[str, Any], is_continued: bool) -> dict[str, Any]:
    message = choice["message"]
    thinking = message.get("reasoning") or message.get("reasoning_content") or ""
    text = message.get("content") or ""
    if is_continued:  # A reasoning parser that meets no end of thinking takes the reply for it.
        thinking, text = "", thinking + text
    call = None
    if calls := message.get("tool_calls"):
        arguments = calls[0]["function"]["arguments"]
        call = arguments if isinstance(arguments, str) else json.dumps(arguments)
    finish = "stop" if choice["finish_reason"] == "tool_calls" else choice["finish_reason"]
    return choice | {"text": text, "thinking": thinking, "call": call, "finish_reason": finish}
