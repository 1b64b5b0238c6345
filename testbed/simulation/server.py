"""The simulated policy and engine behind an OpenAI-compatible completions endpoint, on loopback."""

import argparse
import asyncio
import json
import random
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from aiohttp import web

from stepmine.schemas.records import SampleRequest
from testbed.simulation.engine import Costs, Engine, Work
from testbed.simulation.policy import complete

MODEL = "simulated"


class Endpoint:
    def __init__(self, costs: Costs, failure_rate: float) -> None:
        self._engine = Engine(costs)
        self._failure_rate = failure_rate
        self._rng = random.Random(0)

    async def completions(self, request: web.Request) -> web.Response:
        body = await request.json()
        if self._rng.random() < self._failure_rate:
            return web.json_response({"error": {"message": "Simulated fault."}}, status=500)
        if body["max_tokens"] == 1:  # The client's check that the server is alive.
            choice = {"index": 0, "text": " ", "finish_reason": "length"}
            return web.json_response({"choices": [choice]})
        try:
            asked = SampleRequest(body["prompt"], body["seed"], body["max_tokens"], body["n"])
            samples = complete(replace(asked, stop=tuple(body.get("stop", ()))))
        except ValueError as error:
            return web.json_response({"error": {"message": str(error)}}, status=400)
        now = time.time()
        await asyncio.sleep(self._engine.book(body["prompt"], samples, now) - now)
        choices = [
            {"index": i, "text": each.text, "finish_reason": each.finish, "stop_reason": each.stop}
            for i, each in enumerate(samples)
        ]
        usage = {
            "prompt_tokens": samples[0].prompt_tokens,
            "completion_tokens": sum(each.generated_tokens for each in samples),
        }
        return web.json_response({"choices": choices, "usage": usage})

    async def models(self, _: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": MODEL}]})

    async def stats(self, _: web.Request) -> web.Response:
        engine = self._engine
        times = {"first_request": engine.first_request, "seconds": engine.seconds}
        return web.json_response(asdict(engine.work) | times | {"busy": engine.busy})

    async def metrics(self, _: web.Request) -> web.Response:
        seconds = self._engine.front_end_seconds(time.time())
        lines = [
            f"process_cpu_seconds_total {seconds}",
            'vllm:num_requests_waiting{engine="0"} 0.0',
        ]
        return web.Response(text="\n".join(lines))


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

    def work(self) -> Work:
        stats = self.stats()
        return Work(*(int(stats[field.name]) for field in fields(Work)))


@contextmanager
def serving(
    *, costs: Costs | None = None, failure_rate: float = 0, port: int = 0
) -> Iterator[Server]:
    """Run the server in a process of its own, so that its CPU time is not the job's.

    It counts the engine's work, and makes requests wait for it only if it is given `costs`.
    """
    flags = {
        "costs": json.dumps(asdict(costs or Costs())),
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
    parser.add_argument("--costs", type=json.loads, default={}, help="the fields of Costs, as JSON")
    parser.add_argument("--failure-rate", type=float, default=0)
    args = parser.parse_args()

    endpoint = Endpoint(Costs(**args.costs), args.failure_rate)
    app = web.Application()
    app.router.add_post("/v1/completions", endpoint.completions)
    app.router.add_get("/v1/models", endpoint.models)
    app.router.add_get("/v1/stats", endpoint.stats)
    app.router.add_get("/metrics", endpoint.metrics)
    listener = socket.create_server(("127.0.0.1", args.port), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=4096)


if __name__ == "__main__":
    main()
