"""Assistant turns that call a Python tool, as Qwen3, Nemotron and gpt-oss write them.

A turn is stored as text in Hermes' notation, whichever notation its model has.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from stepmine.formats import thinking
from stepmine.formats.prose import BOX_IT, Prose
from stepmine.formats.protocol import Format, MalformedStep, Written
from stepmine.formats.templates import QUESTION
from stepmine.schemas.records import Action, Completion, Finish, Message, Step

_NAME = "python"
_CALL, _END_OF_CALL = "<tool_call>", "</tool_call>"
_RESPONSE, _END_OF_RESPONSE = "<tool_response>", "</tool_response>"
_TAGS = (_CALL, _END_OF_CALL, _RESPONSE, _END_OF_RESPONSE)
_TURN = re.compile(
    rf"(.*?)\n?{_CALL}\n([^\n]*)\n{_END_OF_CALL}\n({_RESPONSE}\n(.*?)\n{_END_OF_RESPONSE}\n)?",
    re.DOTALL,
)
_RECORDED_TURN = re.compile(
    rf"((?>.*?{_CALL}).*?{_END_OF_CALL})\s*(?:{_RESPONSE}\n?(.*?)\n?{_END_OF_RESPONSE}\s*)?",
    re.DOTALL,
)
_XML_CODE = re.compile(r"\s*<function=[^>]*>\s*<parameter=code>\n?(.*?)</parameter>", re.DOTALL)


class ToolCalls(Format):
    tuned_prompt = Prose.tuned_prompt
    stop = ()
    needs_continuation = False
    conversational = True
    tools = (
        {
            "type": "function",
            "function": {
                "name": _NAME,
                "description": "Run Python in a notebook that keeps its variables between calls. "
                "It returns what the code prints, and the value of its last expression.",
                "parameters": {
                    "type": "object",
                    "properties": {"code": {"type": "string", "description": "The code to run."}},
                    "required": ["code"],
                },
            },
        },
    )
    defaults: Mapping[str, Any] = {
        "policy.api": "chat",
        "policy.max_step_tokens": 16384,
        "search.max_depth": 32,
        "search.token_budget": 262144,
        "sandbox.max_output_bytes": 1 << 20,
    }

    @property
    def reserved(self) -> tuple[str, ...]:
        return *_TAGS, thinking.THINK, thinking.END_OF_THINK, "<|"

    @property
    def chat_prompt(self) -> str:
        return f"{QUESTION}\n\nUse the {_NAME} tool where it helps. {BOX_IT}"

    def parse(self, completion: Completion, after: Action) -> Step:
        """Of several calls in one turn, the first is kept: the others were written unseen."""
        if completion.finish is Finish.LENGTH:
            raise MalformedStep("It is cut off.", Action.TEXT)
        thought, reply = thinking.separate(completion)
        words, is_inline, call = reply.partition(_CALL)
        thinking.check_words(thought, words := words.strip())
        if any(tag in thought or tag in words for tag in _TAGS):
            raise MalformedStep("It has a tool's tag in the wrong place.", Action.TEXT)
        if completion.call is not None or is_inline:
            return Step(Action.CELL, words, _code(completion.call, call), thinking=thought)
        if not words:
            raise MalformedStep("It has no reply." if thought else "It is empty.", Action.TEXT)
        return Step(Action.TEXT, words, is_last=True, thinking=thought)

    def transcript(self, text: str) -> list[Written]:
        turns, start = [], 0
        while turn := _RECORDED_TURN.match(text, start):
            turns.append(Written(Completion(turn[1], Finish.END), turn[2]))
            start = turn.end()
        return turns + [Written(Completion(text[start:], Finish.END))] * bool(text[start:].strip())

    def render(self, step: Step, after: Action) -> str:
        text = thinking.render(step.thinking) + step.reasoning
        if step.action is Action.CELL:
            call = json.dumps({"name": _NAME, "arguments": {"code": step.code}}, ensure_ascii=False)
            text += "\n" * bool(step.reasoning) + f"{_CALL}\n{call}\n{_END_OF_CALL}\n"
        if step.output is not None:
            text += f"{_RESPONSE}\n{step.output}\n{_END_OF_RESPONSE}\n"
        return text

    def read(self, action: Action, text: str) -> Step:
        thought, words = thinking.read(text)
        if action is not Action.CELL or not (turn := _TURN.match(words)):
            return Step(action, words, thinking=thought)
        code = json.loads(turn[2])["arguments"]["code"]
        return Step(action, turn[1], code, turn[4], thinking=thought)

    def messages(self, text: str) -> list[Message]:
        messages: list[Message] = []
        while text:
            turn = _TURN.match(text)
            end = turn.end() if turn else len(text)
            step, text = self.read(Action.CELL if turn else Action.TEXT, text[:end]), text[end:]
            said: Message = {"role": "assistant", "content": step.reasoning}
            messages.append(said | ({"reasoning_content": step.thinking} if step.thinking else {}))
            if turn:
                name = f"call{len(messages):05}"  # Mistral's templates want nine characters.
                function = {"name": _NAME, "arguments": {"code": step.code}}
                messages[-1]["tool_calls"] = [
                    {"id": name, "type": "function", "function": function}
                ]
                messages.append({"role": "tool", "tool_call_id": name, "content": step.output})
        return messages

    def output_spans(self, text: str) -> list[tuple[int, int]]:
        spans, start = [], 0
        while turn := _TURN.match(text, start):
            spans += [turn.span(3)] if turn[3] else []
            start = turn.end()
        return spans


def _code(arguments: str | None, inline: str) -> str:
    """From the arguments that a server parsed, or else from the call as the model wrote it."""
    try:
        if arguments is not None:
            code = json.loads(arguments, strict=False)["code"]
        elif xml := _XML_CODE.match(inline):  # As Qwen3-Coder and Nemotron write it.
            code = xml[1].removesuffix("\n")
        else:
            code = json.JSONDecoder(strict=False).raw_decode(inline.lstrip())[0]["arguments"][
                "code"
            ]
    except (ValueError, KeyError, TypeError, RecursionError):
        code = None
    if not isinstance(code, str) or not code.strip():
        text = inline if arguments is None else arguments
        raise MalformedStep("Its tool call has no `code` to run.", Action.CELL, _CALL + text)
    return code.encode(errors="replace").decode()
