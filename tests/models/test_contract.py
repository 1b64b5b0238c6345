"""What every policy back end owes the search.

`pytest -m vllm` runs the suite against real vLLM: in process, and as the server at
$STEPMINE_TEST_URL, which must serve the model below with `--max-model-len 2048` and
`--enable-prompt-tokens-details`.
"""

import asyncio
import os
import threading
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from stepmine.models import check_policy, open_policy
from stepmine.schemas.errors import PolicyUnavailable, PromptTooLong
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.records import Finish, SampleRequest
from testbed import completions_server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE_ARGS = {
    "dtype": "float32",
    "enforce_eager": True,
    "max_model_len": 2048,
    "max_num_batched_tokens": 4096,
    "enable_chunked_prefill": False,  # On a CPU, it kills the engine when a request has a seed.
}
COUNT = SampleRequest("1, 2, 3, 4,", seed=0, max_tokens=12, temperature=0)
STORY = SampleRequest("Once upon a time, a", seed=2**62 - 8, max_tokens=6, temperature=1.0)


class Host:
    """A policy on an event loop off the main thread, as in a worker."""

    def __init__(self):
        self.stack = AsyncExitStack()
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(timeout=600)

    def sample(self, request, **changes):
        return self.run(self.policy.sample(replace(request, **changes)))

    async def open(self, backend):
        match backend:
            case "server":
                server = await self.stack.enter_async_context(completions_server.serving())
                spec = PolicySpec(backend="server", model=completions_server.MODEL, url=server.url)
            case "vllm-serve":
                spec = PolicySpec(
                    backend="server", model=MODEL, url=os.environ["STEPMINE_TEST_URL"]
                )
            case _:
                spec = PolicySpec(backend=backend, model=MODEL, engine_args=ENGINE_ARGS)
        assert (await check_policy(spec)).model == spec.model
        self.policy = await self.stack.enter_async_context(open_policy(spec))


@pytest.fixture(
    scope="module",
    params=[
        "server",
        "torch",
        pytest.param("vllm-serve", marks=pytest.mark.vllm),
        pytest.param("vllm", marks=pytest.mark.vllm),
    ],
)
def host(request):
    if request.param == "vllm-serve" and "STEPMINE_TEST_URL" not in os.environ:
        pytest.skip("STEPMINE_TEST_URL is not set")
    host = Host()
    try:
        host.run(host.open(request.param))
        yield host
    finally:
        host.run(host.stack.aclose())
        host.loop.call_soon_threadsafe(host.loop.stop)
        host.thread.join()
        host.loop.close()


def texts(completions):
    return [completion.text for completion in completions]


def test_a_stop_string_ends_the_text_and_is_named(host):
    (completion,) = host.sample(COUNT, stop=("8", "6, 7", "never"))
    assert (completion.text, completion.finish, completion.stop) == (" 5, ", Finish.STOP, "6, 7")


def test_a_stop_string_in_the_prompt_does_not_count(host):
    (completion,) = host.sample(COUNT, stop=("3", ", 5", "6"))
    assert (completion.text, completion.stop) == (" 5, ", "6")


def test_the_token_limit_is_told_from_a_stop(host):
    (completion,) = host.sample(COUNT, max_tokens=3, stop=("9",))
    assert (completion.finish, completion.stop) == (Finish.LENGTH, None)
    assert completion.generated_tokens == 3


def test_the_end_of_text_is_told_from_a_stop_and_left_out(host):
    chat = "<|im_start|>user\nSay yes.<|im_end|>\n<|im_start|>assistant\n"
    (completion,) = host.sample(COUNT, prompt=chat, max_tokens=60, stop=("never mind",))
    assert (completion.finish, completion.stop) == (Finish.END, None)
    assert completion.text
    assert "<|im_end|>" not in completion.text


def test_sample_i_is_drawn_with_seed_plus_i(host):
    together = texts(host.sample(STORY, n=3))
    assert together == [host.sample(STORY, seed=STORY.seed + i)[0].text for i in range(3)]
    assert len(set(together)) == 3


def test_greedy_samples_are_all_alike(host):
    assert texts(host.sample(STORY, n=3, temperature=0)) == 3 * texts(
        host.sample(STORY, seed=5, temperature=0)
    )


def test_token_counts_sum_to_the_requests_totals(host):
    (single,) = host.sample(STORY)
    several = host.sample(STORY, n=3)
    assert [c.prompt_tokens for c in several] == [single.prompt_tokens, 0, 0]
    assert single.prompt_tokens == 6
    assert sum(c.generated_tokens for c in several) == 3 * STORY.max_tokens


def test_a_longer_prompt_finds_its_prefix_cached(host):
    prompt = "This is one more line of a long preamble.\n" * 16
    (first,) = host.sample(COUNT, prompt=prompt, max_tokens=1, affinity="tree")
    (second,) = host.sample(COUNT, prompt=prompt + "And so", max_tokens=1, affinity="tree")
    assert first.prompt_tokens / 2 < second.cached_tokens < second.prompt_tokens


def test_an_overlong_prompt_is_refused_and_harms_nothing(host):
    with pytest.raises(PromptTooLong):
        host.sample(COUNT, prompt="many words " * 5000)
    assert host.sample(COUNT, stop=(",",))[0].text == " 5"


def test_concurrent_calls_get_their_own_answers_while_others_are_cancelled(host):
    async def crowd():
        requests = [
            replace(COUNT, prompt=f"0, 1, {'2, 3,' if i % 2 else '2,'}") for i in range(200)
        ]
        tasks = [asyncio.create_task(host.policy.sample(replace(r, stop=(",",)))) for r in requests]
        endless = [
            asyncio.create_task(host.policy.sample(replace(COUNT, max_tokens=2000)))
            for _ in range(4)
        ]
        await asyncio.sleep(0)
        for task in tasks[100:]:
            task.cancel()
        answers = await asyncio.gather(*tasks[:100])
        for task in endless:
            task.cancel()
        await asyncio.gather(*tasks, *endless, return_exceptions=True)
        return [answer[0].text for answer in answers]

    assert host.run(crowd()) == [" 3", " 4"] * 50
    assert host.sample(COUNT, stop=(",",))[0].text == " 5"


def test_leaving_the_context_ends_the_calls_in_flight(host):
    """Last in the file, since it closes the policy that the others share."""

    async def leave():
        call = asyncio.create_task(host.policy.sample(replace(COUNT, max_tokens=2000)))
        await asyncio.sleep(0)
        await host.stack.aclose()
        await call

    with pytest.raises(PolicyUnavailable):
        host.run(leave())
    with pytest.raises(PolicyUnavailable):
        host.sample(COUNT)
