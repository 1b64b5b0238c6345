"""A completions server on loopback, with vLLM's behaviour by default and others' on request.

Its model is a toy whose tokens are words: it continues a count, or draws words by seed.
"""

import asyncio
import math
import random
import re
import threading
from contextlib import asynccontextmanager, contextmanager

from aiohttp import web

MODEL = "toy"
CONTEXT = 2048
BOS = "<s>"


def words(text):
    return re.findall(r"\s*[^\s,]+|,|\s+", text)


def continuation(prompt, seed, temperature):
    if prompt.endswith("<|im_start|>assistant\n"):
        yield from words("Yes.")
    elif count := re.search(r"(\d+),$", prompt):
        for number in range(int(count[1]) + 1, CONTEXT * 2):
            yield from (f" {number}", ",")
    else:
        rng = random.Random(f"{prompt} {seed if temperature else 0}")
        while True:
            yield f" w{rng.randrange(1000)}"


class CompletionsServer:
    def __init__(self, **quirks):
        self.key = None
        self.stop_reason = True
        self.keeps_stop = False
        self.ignores_n = False
        self.lists_models = True
        self.completes = True  # Else it is a server for chat alone.
        self.needs_room = False  # Refuses a request unless all of max_tokens fit.
        self.logit = None  # From a text to its logit, or to None if it is too long.
        self.step_logits = None  # From a text to the logits at each of its steps.
        self.info = None  # SGLang's settings.
        self.delay = 0
        self.intercept = lambda body: None  # May return a response to send instead.
        assert quirks.keys() <= vars(self).keys()
        vars(self).update(quirks)
        self.routes = {"/v1/completions": self._complete}
        self.bodies = []
        self.authorizations = set()
        self.port = 0
        self._prompts = set()
        self._runner = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    async def start(self):
        app = web.Application(middlewares=[self._authorize])
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/get_server_info", self._info)
        for path, handler in self.routes.items():
            app.router.add_post(path, handler)
        app.router.add_post("/classify", self._classify)
        app.router.add_post("/pooling", self._pool)
        app.router.add_post("/tokenize", self._tokenize)
        app.router.add_post("/detokenize", self._detokenize)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=1024).start()
        self.port = self._runner.addresses[0][1]

    async def stop(self):
        if self._runner:
            runner, self._runner = self._runner, None
            await runner.cleanup()

    @web.middleware
    async def _authorize(self, request, handler):
        given = request.headers.get("Authorization")
        self.authorizations.add(given)
        if self.key and given != f"Bearer {self.key}":
            return error(401, f"Incorrect API key provided: {given}")
        return await handler(request)

    async def _models(self, request):
        if not self.lists_models:
            raise web.HTTPNotFound
        return web.json_response({"data": [{"id": MODEL}, {"id": "toy-large"}]})

    async def _info(self, request):
        if self.info is None:
            raise web.HTTPNotFound
        return web.json_response(self.info)

    async def _tokenize(self, request):
        body = await request.json()
        if "messages" in body:
            text = f"{BOS}[INST] {' '.join(m['content'] for m in body['messages'])} [/INST]"
        else:
            text = BOS * body["add_special_tokens"] + body["prompt"]
        return web.json_response({"tokens": list(map(ord, text))})

    async def _detokenize(self, request):
        return web.json_response({"prompt": "".join(map(chr, (await request.json())["tokens"]))})

    async def _classify(self, request):
        if self.logit is None:
            raise web.HTTPNotFound
        body = await request.json()
        self.bodies.append(body)
        if (response := self.intercept(body)) is not None:
            return response
        logits = list(map(self.logit, body["input"]))
        if None in logits:
            return error(400, "This model's maximum context length is exceeded.")
        if body.get("use_activation", True):
            logits = [1 / (1 + math.exp(-logit)) for logit in logits]
        data = [{"index": i, "probs": [logit]} for i, logit in enumerate(logits)]
        return web.json_response({"data": data[::-1]})

    async def _pool(self, request):
        if self.step_logits is None:
            raise web.HTTPNotFound
        body = await request.json()
        self.bodies.append(body)
        assert (body["task"], body["use_activation"]) == ("token_classify", False)
        return web.json_response({"data": [{"index": 0, "data": self.step_logits(body["input"])}]})

    async def _complete(self, request):
        if not self.completes:
            raise web.HTTPNotFound
        body = await request.json()
        self.bodies.append(body)
        if (response := self.intercept(body)) is not None:
            return await response if asyncio.iscoroutine(response) else response
        prompt = body["prompt"]
        length = len(words(prompt))
        if body["model"] != MODEL:
            return error(404, f"The model `{body['model']}` does not exist.")
        if length + (body["max_tokens"] if self.needs_room else 1) > CONTEXT:
            return error(400, f"This model's maximum context length is {CONTEXT} tokens.")
        if body["n"] > 1 and not body["temperature"]:
            return error(400, "n must be 1 when using greedy sampling.")
        await asyncio.sleep(self.delay)
        n = 1 if self.ignores_n else body["n"]
        choices = [self._choice(body, i, CONTEXT - length) for i in range(n)]
        known = max((p for p in self._prompts if prompt.startswith(p)), key=len, default="")
        self._prompts.add(prompt)
        usage = {
            "prompt_tokens": length,
            "completion_tokens": sum(choice.pop("tokens") for choice in choices),
            "prompt_tokens_details": {"cached_tokens": len(words(known))},
        }
        return web.json_response({"choices": choices[::-1], "usage": usage})

    def _choice(self, body, index, room):
        text, tokens, finish, matched = "", 0, "stop", None
        for word in continuation(body["prompt"], body.get("seed", 0) + index, body["temperature"]):
            text, tokens = text + word, tokens + 1
            if matched := next((stop for stop in body.get("stop", ()) if stop in text), None):
                text = text[: text.index(matched)] + matched * self.keeps_stop
                break
            if tokens == min(body["max_tokens"], room):
                finish = "length"
                break
        choice = {"index": index, "text": text, "finish_reason": finish, "tokens": tokens}
        return choice | ({"stop_reason": matched} if self.stop_reason else {})


def error(status, message, **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def replying(text):
    """An `intercept` that gives every request the same completion."""
    return lambda body: web.json_response({"choices": [{"text": text, "finish_reason": "stop"}]})


@asynccontextmanager
async def serving(**quirks):
    server = CompletionsServer(**quirks)
    await server.start()
    try:
        yield server
    finally:
        await server.stop()


@contextmanager
def on_a_thread(server):
    """For tests that run whole jobs. The server's `model` is its section of a job."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    asyncio.run_coroutine_threadsafe(server.start(), loop).result()
    server.model = {"backend": "server", "url": server.url, "model": MODEL}
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
