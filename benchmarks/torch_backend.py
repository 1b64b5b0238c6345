"""Tokens per second of the torch back end, vLLM and plain `generate`, on the same trees.

Each tree samples candidates for a step, appends the first, and goes on to its answer or to five
steps. Trees ask for 1, 2, 4 and 8 candidates in turn. No code is run, so only the policy is timed.
`generate` takes one call at a time, so it gets only the first step of one tree of each kind.
"""

import argparse
import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from itertools import islice
from pathlib import Path

from stepmine import load_job
from stepmine.formats.markers import END_OF_STEP, STOPS
from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import packaged_templates, render
from stepmine.models import check_policy, open_policy
from stepmine.models.common import first_stop
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.records import Completion, Finish, SampleRequest

CANDIDATES = (1, 2, 4, 8)
DEPTH = 5
STEP_TOKENS = 64
TEMPERATURE = 0.7

Sample = Callable[[SampleRequest], Awaitable[list[Completion]]]


async def grow(sample: Sample, tree: int, prompt: str, steps: int) -> list[Completion]:
    n = CANDIDATES[tree % len(CANDIDATES)]
    completions = []
    for depth in range(steps):
        seed = 1000 * (tree * DEPTH + depth)
        step = await sample(
            SampleRequest(prompt, seed, STEP_TOKENS, n, TEMPERATURE, stop=STOPS, affinity=str(tree))
        )
        completions += step
        if step[0].stop != END_OF_STEP:
            break
        prompt += step[0].text + END_OF_STEP
    return completions


async def measure(name: str, sample: Sample, prompts: list[str], steps: int) -> None:
    await sample(SampleRequest("Warm up.", 0, 2))
    started = time.perf_counter()
    trees = await asyncio.gather(*(grow(sample, i, p, steps) for i, p in enumerate(prompts)))
    seconds = time.perf_counter() - started
    completions = [completion for tree in trees for completion in tree]
    tokens = sum(c.generated_tokens for c in completions)
    hits = sum(c.cached_tokens for c in completions) / sum(c.prompt_tokens for c in completions)
    print(
        f"| {name} | {len(prompts)} | {tokens:,} | {seconds:.1f} | {hits:.0%} "
        f"| {tokens / seconds:.1f} |",
        flush=True,
    )


def plain_generate(name: str) -> Sample:
    """One `generate` call per expansion, as a script would make it."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")

    async def sample(request: SampleRequest) -> list[Completion]:
        torch.manual_seed(request.seed)
        inputs = tokenizer(request.prompt, return_tensors="pt")
        length = inputs.input_ids.shape[1]

        def stopped(rows: torch.Tensor, scores: object) -> torch.Tensor:
            # Cheaper than `stop_strings`, which indexes the vocabulary first.
            texts = tokenizer.batch_decode(rows[:, length:])
            return torch.tensor([first_stop(text, request.stop) is not None for text in texts])

        rows = model.generate(
            **inputs,
            do_sample=True,
            temperature=request.temperature,
            top_k=0,
            max_new_tokens=request.max_tokens,
            num_return_sequences=request.n,
            stopping_criteria=[stopped],
        )
        completions = []
        for i, row in enumerate(rows[:, length:].tolist()):
            tokens = [token for token in row if token != tokenizer.pad_token_id]
            text = tokenizer.decode(tokens)
            at, stop = first_stop(text, request.stop) or (None, None)
            finish = Finish.STOP if stop else Finish.LENGTH
            completions.append(Completion(text[:at], finish, stop, len(tokens), 0 if i else length))
        return completions

    return sample


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "problems",
        type=Path,
        nargs="?",
        default=Path(load_job("demo").problems),
        help="JSON Lines with a `question` field (default: the demo's)",
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--url", help="a freshly started `vllm serve` of the same model")
    parser.add_argument("--trees", type=int, default=16)
    args = parser.parse_args()

    template = packaged_templates()["arithmetic"]
    with args.problems.open(encoding="utf-8") as lines:
        questions = [json.loads(line)["question"] for line in islice(lines, args.trees)]
    prompts = [render(template, question, Rstar.opening) for question in questions]
    specs = {"`torch`": PolicySpec(backend="torch", model=args.model, device="cpu")}
    if args.url:
        specs["vLLM"] = PolicySpec(backend="server", model=args.model, url=args.url)
    for spec in specs.values():
        await check_policy(spec)

    print("| Contender | Trees | Generated tokens | Seconds | Prompt tokens cached | Tokens/s |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, spec in specs.items():
        async with open_policy(spec) as policy:
            await measure(name, policy.sample, prompts, DEPTH)
    await measure("`generate`", plain_generate(args.model), prompts[: len(CANDIDATES)], 1)


if __name__ == "__main__":
    asyncio.run(main())
