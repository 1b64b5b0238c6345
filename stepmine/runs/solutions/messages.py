"""A chat as the turns of one solution.

It reads chat messages with tool calls, ShareGPT's roles, items of the Responses API, and the roles
`text`, `code` and `execution` of MathCoder.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stepmine.problems.cells import content_of, role_of
from stepmine.problems.rows import Reason, Rejection
from stepmine.runs.solutions.shapes import is_messages
from stepmine.schemas.records import Message

_PROMPT_ROLES = ("system", "developer", "user")
_CODE_ROLES = ("code", "function_call")
_OUTPUT_ROLES = ("tool", "execution", "observation", "ipython", "function", "function_call_output")


@dataclass
class Turn:
    """What the model wrote up to a call of its tool, or up to the end."""

    thinking: str = ""
    words: str = ""
    code: str | None = None
    """None too if the call is in `words`, in the format's own notation."""
    output: str | None = None
    call_id: Any = None
    is_answered_by_user: bool = False
    """Whether `output` is a user's message, which counts only if the format takes it for one."""


def asked(messages: Sequence[Message]) -> list[Message]:
    """The messages before the model's first."""
    replies = (at for at, message in enumerate(messages) if _role(message) not in _PROMPT_ROLES)
    return list(messages[: next(replies, len(messages))])


def turns(messages: Sequence[Message]) -> list[Turn]:
    """The model's turns. Raises Rejection if a message cannot be read."""
    found = [Turn()]
    for message in _flattened(messages[len(asked(messages)) :]):
        role, turn = _role(message), found[-1]
        calls: Any = []
        if role in ("assistant", "text", "model"):
            thought = message.get("reasoning_content") or message.get("reasoning")
            turn.thinking = _joined(turn.thinking, thought)
            turn.words = _joined(turn.words, content_of(message))
            calls = message.get("tool_calls") or []
        elif role == "reasoning":
            thought = content_of(message) or content_of({"content": message.get("summary")})
            turn.thinking = _joined(turn.thinking, thought)
        elif role in _CODE_ROLES:
            calls = [message]
        elif role in (*_OUTPUT_ROLES, "user"):
            _answer_call(found, message)
        else:
            raise _malformed(f"a message has the unknown role {role[:40]!r}")
        for call in calls if isinstance(calls, list) else [calls]:
            found[-1].code, found[-1].call_id = _code(call), call.get("call_id") or call.get("id")
            found.append(Turn())
    return [turn for turn in found if turn != Turn()]


def _role(message: Message) -> str:
    return role_of(message) or str(message.get("type") or "")


def _flattened(messages: Sequence[Message]) -> Iterator[Message]:
    """MathCodeInstruct has its text, code and executions as the parts of one message."""
    for message in messages:
        parts: Any = message.get("content")
        has_parts = _role(message) == "assistant" and is_messages(parts)
        yield from parts if has_parts and all("content" in part for part in parts) else [message]


def _answer_call(found: list[Turn], message: Message) -> None:
    waiting = [turn for turn in found if turn.code is not None and turn.output is None]
    if not waiting or _role(message) == "user":
        waiting = [found[-1]]
        found[-1].is_answered_by_user = _role(message) == "user"
        found.append(Turn())
    name = message.get("tool_call_id") or message.get("call_id")
    turn = next((each for each in waiting if name and each.call_id == name), waiting[0])
    turn.output = _text(content_of(message) or content_of({"content": message.get("output")}))


def _code(call: Any) -> str:
    code = None
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        if _role(call) == "code":
            code = content_of(call)
        else:
            function = call.get("function") or call
            if "arguments" not in function:  # ShareGPT has the whole call as text.
                function = json.loads(content_of(call), strict=False)
            arguments = function["arguments"]
            is_text = isinstance(arguments, str)
            code = (json.loads(arguments, strict=False) if is_text else arguments)["code"]
    if not isinstance(code, str):
        raise _malformed("a call of a tool has no `code` to run")
    return code


def _joined(earlier: str, later: Any) -> str:
    return "\n\n".join(filter(None, (earlier, _text(later).strip())))


def _text(content: Any) -> str:
    if isinstance(content, list | dict):
        raise _malformed("a message holds something other than text")
    return "" if content is None else str(content)


def _malformed(detail: str) -> Rejection:
    return Rejection(Reason.MALFORMED, detail)
