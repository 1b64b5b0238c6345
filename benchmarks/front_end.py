"""The CPU time that vLLM's API server spends on a request, apart from its engine.

Requests of several shapes go to a real server, which reports its own CPU time in `/metrics`. A
least-squares fit then gives the cost of each part of a request.
"""

import argparse
import asyncio
import random
from itertools import product

import numpy as np

from benchmarks.tables import print_table
from stepmine.models.server.endpoint import open_endpoints
from stepmine.models.server.front_end import cpu_seconds
from stepmine.schemas.model_specs import PolicySpec

_WORDS = "one two three four five six seven eight nine ten".split()  # noqa: SIM905
_PARTS = ("request", "prompt", "prompt token", "sample", "generated token")


async def measure(url: str, model: str, requests: int) -> list[tuple[list[int], float]]:
    """For each shape, how many it has of each of the parts, and its CPU seconds."""
    rng, rows = random.Random(0), []
    long = " ".join(rng.choices(_WORDS, k=850))
    shapes = [(1, *rest) for rest in product((110, 850), (1, 4), (2, 12))] + [(4, 110, 1, 2)]
    spec = PolicySpec(backend="server", url=url, model=model)
    async with open_endpoints(spec, timeout_seconds=600) as (server,):

        async def send(prompts: int, words: int, n: int, tokens: int) -> list[int]:
            prompt = " ".join(long.split()[:words])
            body = {"model": model, "prompt": [prompt] * prompts, "n": n, "max_tokens": tokens}
            body |= {"seed": rng.getrandbits(60), "stop": ["<a>", "<b>"], "ignore_eos": True}
            usage = (await server.call("completions", body))["usage"]
            return [1, prompts, usage["prompt_tokens"], prompts * n, usage["completion_tokens"]]

        await send(1, 850, 1, 1)  # Fills the prefix cache, which spares the engine alone.
        for shape in shapes:
            count = requests // (shape[0] * shape[2])
            before = await cpu_seconds(server)
            parts, *_ = await asyncio.gather(*(send(*shape) for _ in range(count)))
            after = await cpu_seconds(server)
            if before is None or after is None:
                raise SystemExit("The server does not report its CPU time. Use one API server.")
            rows.append((parts, (after - before) / count))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8000/v1")
    parser.add_argument("model")
    parser.add_argument("--samples", type=int, default=128, help="for each shape of request")
    args = parser.parse_args()
    rows = asyncio.run(measure(args.url, args.model, args.samples))
    header = [f"{part.capitalize()}s" for part in _PARTS[1:]]
    print_table([*header, "ms"], [[*parts[1:], f"{1000 * cpu:.1f}"] for parts, cpu in rows])
    counts, seconds = map(np.array, zip(*rows, strict=True))
    fit = np.linalg.lstsq(counts / seconds[:, None], np.ones(len(rows)))[0]  # By relative error.
    print_table(
        ["For each", "ms"], [[p, f"{1000 * s:.4f}"] for p, s in zip(_PARTS, fit, strict=True)]
    )


if __name__ == "__main__":
    main()
