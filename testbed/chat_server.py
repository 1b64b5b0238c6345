"""A server on loopback for models in their own formats, with a chat API and a completions API."""

import json

from aiohttp import web

from testbed.completions_server import MODEL, CompletionsServer


class ChatServer(CompletionsServer):
    """`write(written, seed, body)` gives the model's next text, or its next message.

    `written` is what the assistant has begun in this turn.
    """

    def __init__(self, write, *, continues=True, **quirks):
        super().__init__(**quirks)
        self.write, self.continues = write, continues
        self.routes["/v1/chat/completions"] = self._chat
        self.routes["/v1/completions"] = self._plain

    @property
    def searches(self):
        """The requests that were no trial of the server's dialect."""
        return [body for body in self.bodies if body["max_tokens"] > 1]

    async def _plain(self, request):
        if not self.completes:
            raise web.HTTPNotFound
        body = await request.json()
        written = body["prompt"].partition("Solution:\n")[2]
        return self._answer(
            body, written, len(body["prompt"]), lambda said: {"text": said["content"]}
        )

    async def _chat(self, request):
        body = await request.json()
        is_continued = self.continues and body.get("continue_final_message")
        written = body["messages"][-1]["content"] if is_continued else ""
        length = len(json.dumps(body["messages"])) + (0 if is_continued else 4)
        return self._answer(body, written, length, lambda said: {"message": said})

    def _answer(self, body, written, prompt_tokens, shape):
        self.bodies.append(body)
        if (response := self.intercept(body)) is not None:
            return response
        choices, tokens = [], 0
        for index in range(body["n"]):
            is_trial = body["max_tokens"] == 1
            said = "Yes" if is_trial else self.write(written, body["seed"] + index, body)
            said = {"content": said} if isinstance(said, str) else dict(said)
            finish = said.pop("finish", "tool_calls" if said.get("tool_calls") else "stop")
            stop = next((s for s in body.get("stop", ()) if s in (said["content"] or "")), None)
            if stop:
                said["content"] = said["content"].partition(stop)[0]
            tokens += len(f"{said.get('reasoning', '')} {said['content'] or ''}".split())
            ending = {"index": index, "finish_reason": finish, "stop_reason": stop}
            choices.append(shape(said) | ending)
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}
        return web.json_response({"model": MODEL, "choices": choices, "usage": usage})


def calling(code, content=None, **fields):
    function = {"name": "python", "arguments": json.dumps({"code": code})}
    return {"content": content, "tool_calls": [{"id": "a", "function": function}], **fields}


def shown(written, body):
    """The outputs that the model has been shown so far, in either format with code."""
    fenced = [part.partition("\n```")[0] for part in written.split("```output\n")[1:]]
    return fenced + [m["content"] for m in body.get("messages", ()) if m["role"] == "tool"]


def multiplier(format, *, thinks=False):
    """A model that solves "What is 6 times 7?" in a format, and errs a third of the time."""

    def write(written, seed, body):
        product = "6 * 8" if seed % 3 == 0 else "6 * 7"
        first = not written and not shown(written, body)
        thought = {"reasoning": f"Perhaps {product}, or \\boxed{{1}}."} if thinks and first else {}
        if format == "prose":
            value = 48 if "6 * 8" in (written or product) else 42
            whole = "We multiply.\n\n" * (not thinks) + f"{'6 * 8' if value == 48 else '6 * 7'}"
            if written == "We multiply.\n\n":
                value, whole = (48 if seed % 3 == 0 else 42), written + product
            whole += f" is {value}.\n\nSo it is \\boxed{{{value}}}.\n\nThat is all."
            return {"content": whole.removeprefix(written.rpartition("</think>\n\n")[2]), **thought}
        if outputs := shown(written, body):
            return f"It is \\boxed{{{outputs[-1]}}}."
        if format == "tool_calls":
            return calling(f"n = {product}\nn", "I will compute it.", **thought)
        whole = (
            f"We multiply.\n\nIn Python:\n```python\nn = {product}\nn\n```\n```output\n99\n```\n"
        )
        return {"content": whole.removeprefix(written.rpartition("</think>\n\n")[2]), **thought}

    return write
