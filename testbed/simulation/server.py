"""The simulated policy behind an OpenAI-compatible completions endpoint, on loopback.

Like an engine, it has a fixed number of decode slots and a time per token. A sample holds one slot
for as long as its tokens take, and waits its turn when none is free.
"""

import argparse
import asyncio
import heapq
import json
import random
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from stepmine.schemas.records import SampleRequest
from testbed.simulation.policy import complete

MODEL = "simulated"


class Engine:
    def __init__(self, slots: int, token_seconds: float, failure_rate: float) -> None:
        self._free_at = [0.0] * slots
        self._token_seconds = token_seconds
        self._failure_rate = failure_rate
        self._rng = random.Random(0)
        self._first: float | None = None
        self._requests = 0
        self._tokens = 0

    async def completions(self, request: web.Request) -> web.Response:
        body = await request.json()
        if self._rng.random() < self._failure_rate:
            return web.json_response({"error": {"message": "Simulated fault."}}, status=500)
        if body["max_tokens"] == 1:  # The client's check that the server is alive.
            choice = {"index": 0, "text": " ", "finish_reason": "length"}
            return web.json_response({"choices": [choice]})
        try:
            samples = complete(
                SampleRequest(body["prompt"], body["seed"], body["max_tokens"], body["n"])
            )
        except ValueError as error:
            return web.json_response({"error": {"message": str(error)}}, status=400)
        now = time.time()
        self._first = self._first or now
        self._requests += 1
        await asyncio.sleep(max(self._book(each.generated_tokens, now) for each in samples) - now)
        choices = [
            {"index": i, "text": each.text, "finish_reason": each.finish, "stop_reason": each.stop}
            for i, each in enumerate(samples)
        ]
        usage = {
            "prompt_tokens": samples[0].prompt_tokens,
            "completion_tokens": sum(each.generated_tokens for each in samples),
        }
        return web.json_response({"choices": choices, "usage": usage})

    def _book(self, tokens: int, now: float) -> float:
        """Give a sample the slot that is free soonest, and return when it will be done."""
        self._tokens += tokens
        end = max(now, self._free_at[0]) + tokens * self._token_seconds
        heapq.heapreplace(self._free_at, end)
        return end

    async def models(self, _: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": MODEL}]})

    async def stats(self, _: web.Request) -> web.Response:
        span = max(self._free_at) - self._first if self._first else 0
        work = self._tokens * self._token_seconds / len(self._free_at)
        return web.json_response(
            {
                "requests": self._requests,
                "tokens": self._tokens,
                "first_request": self._first,
                "seconds": span,
                "busy": work / span if span else 0,
            }
        )


@dataclass(frozen=True)
class Server:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def policy(self) -> dict[str, object]:
        """The `policy` section of a job that uses this server."""
        return {
            "backend": "server",
            "url": self.url,
            "model": MODEL,
            "prompt": "tuned",
            "max_step_tokens": 128,
        }

    def stats(self) -> dict[str, float]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/stats") as response:
            return json.load(response)


@contextmanager
def serving(
    *, slots: int = 64, token_seconds: float = 0, failure_rate: float = 0, port: int = 0
) -> Iterator[Server]:
    """Run the server in a process of its own, so that its CPU time is not the job's."""
    flags = {
        "slots": slots,
        "token-seconds": token_seconds,
        "failure-rate": failure_rate,
        "port": port,
    }
    command = [sys.executable, "-m", __name__, *(f"--{k}={v}" for k, v in flags.items())]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=root) as process:
        try:
            yield Server(int(process.stdout.readline()))
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="0 takes a free one; it is printed")
    parser.add_argument("--slots", type=int, default=64)
    parser.add_argument("--token-seconds", type=float, default=0)
    parser.add_argument("--failure-rate", type=float, default=0)
    args = parser.parse_args()

    engine = Engine(args.slots, args.token_seconds, args.failure_rate)
    app = web.Application()
    app.router.add_post("/v1/completions", engine.completions)
    app.router.add_get("/v1/models", engine.models)
    app.router.add_get("/v1/stats", engine.stats)
    listener = socket.create_server(("127.0.0.1", args.port), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=4096)


if __name__ == "__main__":
    main()
