"""Tokens and labels for an exported solution. Only what the model wrote has a loss.

Exports carry a copy of this file, so it imports nothing of stepmine's.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

NO_LOSS = -100

Span = tuple[int, int]


def tokenize(row: Mapping[str, Any], tokenizer: Any) -> dict[str, list[int]]:
    """`input_ids` and `labels`. Raises ValueError if the chat template cannot show the row."""
    is_chat = "messages" in row
    if is_chat:
        text, own = _conversation(row, tokenizer)
        solution = row["messages"][-1]["content"]
    else:
        solution = row["completion"]
        text = row["prompt"] + solution + tokenizer.eos_token
        own = [(len(row["prompt"]), len(text))]
    outputs = _located(row.get("output_spans") or [], solution, text)
    tokens = tokenizer(
        text, add_special_tokens=not is_chat, return_offsets_mapping=True, verbose=False
    )
    labels = [
        token if _overlaps(span, own) and not _overlaps(span, outputs) else NO_LOSS
        for token, span in zip(tokens["input_ids"], tokens["offset_mapping"], strict=True)
    ]
    return {"input_ids": tokens["input_ids"], "labels": labels}


def _conversation(row: Mapping[str, Any], tokenizer: Any) -> tuple[str, list[Span]]:
    """The messages in the tokenizer's chat template, and where the assistant's turns lie."""
    messages, tools = row["messages"], json.loads(row.get("tools") or "null")

    def rendered(count: int, *, opens_turn: bool = False) -> str:
        text: str = tokenizer.apply_chat_template(
            messages[:count],
            tools=tools,
            add_generation_prompt=opens_turn,
            tokenize=False,
            **row.get("chat_template_kwargs") or {},
        )
        return text

    text, turns = rendered(len(messages)), []
    if any(tool["function"]["description"] not in text for tool in tools or ()):
        raise ValueError("The chat template leaves out tools.")
    for index, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        prompt = rendered(index, opens_turn=True)
        if not text.startswith(_shared_start(prompt, rendered(index))):
            raise ValueError("The chat template rewrites earlier turns.")
        start, end = len(_shared_start(prompt, text)), len(text.rstrip())
        if index + 1 < len(messages):
            tokens = tokenizer.encode(rendered(index + 1).rstrip(), add_special_tokens=False)
            closing = tokenizer.decode(tokens[-1:])
            end = text.index(closing, start) + len(closing)
        if not all(part in text[:end] for part in _said(message)):
            raise ValueError("The chat template leaves out thinking, or part of a reply.")
        turns.append((start, end))
    return text, turns


def _shared_start(one: str, other: str) -> str:
    differing = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return one[: next(differing, len(other))]


def _said(message: Mapping[str, Any]) -> list[str]:
    """Its thinking and its reply, without the tags and spacing that templates choose."""
    thinking, _, reply = message["content"].removeprefix("<think>").rpartition("</think>")
    return [part.strip() for part in (message.get("reasoning_content") or "", thinking, reply)]


def _located(spans: Sequence[Sequence[int]], solution: str, text: str) -> list[Span]:
    """Spans of the solution as spans of the text. A template may have changed how it starts."""
    if not spans:
        return []
    first = spans[0][0]
    shift = text.rindex(solution[first:].rstrip()) - first
    return [(start + shift, end + shift) for start, end in spans]


def _overlaps(token: Span, spans: Sequence[Span]) -> bool:
    # Some tokenizers give a token of spaces no width.
    first, last = token[0], max(token[1], token[0] + 1)
    return any(first < end and start < last for start, end in spans)
