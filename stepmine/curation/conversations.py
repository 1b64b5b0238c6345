"""A solution in a conversational format, as the messages that each trainer reads."""

import json

from stepmine.curation.examples import Row, solution
from stepmine.formats import thinking
from stepmine.schemas.errors import UsageError
from stepmine.schemas.records import Message

_SHAREGPT_ROLES = {"system": "system", "user": "human", "assistant": "gpt", "tool": "observation"}


def opening(row: Row) -> list[Message]:
    """The system's message, if the run had one, and the user's."""
    messages: list[Message] = row["asking"].opening_messages(
        row["question"], row.get("passages", ())
    )
    return messages


def conversation(row: Row) -> list[Message]:
    return [*opening(row), *row["format"].messages(row["text"])]


def output_spans(row: Row) -> list[list[int]]:
    return [list(span) for span in row["format"].output_spans(row["text"])]


def cut_at_outputs(row: Row) -> list[Message]:
    """Messages whose contents join to the searched text. Each output is one of the role `tool`."""
    prompt, text = solution(row)
    messages: list[Message] = [{"role": "user", "content": prompt, "is_last": False}]
    position = 0
    for start, end in output_spans(row):
        messages.append({"role": "assistant", "content": text[position:start], "is_last": False})
        messages.append({"role": "tool", "content": text[start:end], "is_last": False})
        position = end
    return [*messages, {"role": "assistant", "content": text[position:], "is_last": True}]


def with_every_field(message: Message) -> Message:
    """For a Parquet struct, where a missing field would reach the chat template as null."""
    for call in message.get("tool_calls", ()):
        if call["function"]["arguments"].keys() != {"code"}:
            raise UsageError("verl's columns hold only calls with `code`. Use --format trl.")
    return {"reasoning_content": "", "tool_calls": [], "tool_call_id": ""} | message


def sharegpt(message: Message) -> dict[str, str]:
    """LLaMA-Factory finds a call between these tags, and keeps the text before them."""
    text = thinking.render(message.get("reasoning_content", "")) + message["content"]
    if not (calls := message.get("tool_calls")):
        return {"from": _SHAREGPT_ROLES[message["role"]], "value": text}
    # Escaped, a closing tag in the code cannot end the call.
    call = json.dumps(calls[0]["function"], ensure_ascii=False).replace("</", "<\\/")
    gap = "\n" if message["content"] else ""
    return {"from": "function_call", "value": f"{text}{gap}<tool_call>\n{call}\n</tool_call>"}
