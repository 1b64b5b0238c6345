import asyncio
import random
import time
from collections import Counter
from dataclasses import replace
from email.utils import formatdate

import pytest
from aiohttp import web

from stepmine.models import open_policy
from stepmine.schemas.errors import PolicyUnavailable, PromptTooLong, RequestRejected
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.records import Finish, SampleRequest
from testbed.completions_server import CONTEXT, MODEL, error, serving

REQUEST = SampleRequest("Tell me", seed=7, max_tokens=4, n=3, temperature=0.7, top_p=0.9)
COUNT = SampleRequest("1, 2,", seed=0, max_tokens=20, stop=("4", "9"))


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("stepmine.models.server.client._WAIT", lambda state: 0.001)


def policy_for(*servers, **settings):
    urls = [server.url for server in servers]
    return open_policy(PolicySpec(backend="server", model=MODEL, url=urls, **settings))


async def sample_from(request, **quirks):
    async with serving(**quirks) as server, policy_for(server) as policy:
        return await policy.sample(request)


def trees(policy, count, name="tree"):
    requests = [
        replace(REQUEST, prompt=f"{name} {i}", affinity=f"{name} {i}") for i in range(count)
    ]
    return asyncio.gather(*map(policy.sample, requests))


def first_times(count, respond):
    remaining = iter(range(count))
    return lambda body: respond() if next(remaining, None) is not None else None


async def test_no_sampling_parameter_is_left_to_the_server():
    async with serving() as server, policy_for(server) as policy:
        await policy.sample(replace(REQUEST, stop=("x",)))
    assert server.bodies == [
        {
            "model": MODEL,
            "prompt": "Tell me",
            "n": 3,
            "seed": 7,
            "max_tokens": 4,
            "temperature": 0.7,
            "top_p": 0.9,
            "top_k": -1,
            "min_p": 0,
            "stop": ["x"],
            "presence_penalty": 0,
            "frequency_penalty": 0,
            "repetition_penalty": 1,
            "skip_special_tokens": False,
            "spaces_between_special_tokens": False,
        }
    ]


@pytest.mark.parametrize(("keeps_stop", "stop"), [(False, None), (True, "4")])
async def test_a_server_without_stop_reason(keeps_stop, stop):
    (completion,) = await sample_from(COUNT, stop_reason=False, keeps_stop=keeps_stop)
    assert (completion.text, completion.finish, completion.stop) == (" 3, ", Finish.STOP, stop)


@pytest.mark.parametrize(
    "quirks",
    [
        {"ignores_n": True},
        {"intercept": lambda b: error(400, "Only one choice is allowed") if b["n"] > 1 else None},
        {"intercept": lambda b: error(422, "Unprocessable") if b["n"] > 1 else None},
        {"intercept": lambda b: error(400, "Unknown argument") if "min_p" in b else None},
    ],
)
async def test_other_dialects_give_the_same_samples(quirks):
    expected, got = await sample_from(REQUEST), await sample_from(REQUEST, **quirks)
    assert [(c.text, c.prompt_tokens) for c in got] == [(c.text, c.prompt_tokens) for c in expected]
    assert sum(c.generated_tokens for c in got) == 12


async def test_only_the_refused_parameter_is_dropped_and_only_one_request_pays():
    def refuse(body):
        return error(400, "top_k must be positive") if "top_k" in body else None

    async with serving(intercept=refuse) as server, policy_for(server) as policy:
        await policy.sample(REQUEST)
        await policy.sample(REQUEST)
    assert ["top_k" in body for body in server.bodies] == [True, False, False]
    assert server.bodies[-1]["skip_special_tokens"] is False


async def test_one_bad_request_does_not_change_how_others_are_sent():
    def refuse(body):
        return error(400, "Not that one") if body["prompt"] == "bad" else None

    async with serving(intercept=refuse) as server, policy_for(server) as policy:
        with pytest.raises(RequestRejected, match="Not that one"):
            await policy.sample(replace(REQUEST, prompt="bad"))
        await policy.sample(REQUEST)
    assert (server.bodies[-1]["n"], server.bodies[-1]["top_k"]) == (3, -1)


async def test_a_prompt_is_too_long_only_if_no_token_fits():
    near = replace(COUNT, prompt="a " * (CONTEXT - 20) + "1,", max_tokens=512)
    assert (await sample_from(near, needs_room=True))[0].text == " 2, 3, "
    with pytest.raises(PromptTooLong):
        await sample_from(replace(near, prompt="a " * CONTEXT), needs_room=True)


@pytest.mark.parametrize(
    "respond",
    [
        lambda: error(500, "Engine fault"),
        lambda: web.Response(text="<html>A proxy's page</html>"),
        lambda: web.json_response({"choices": []}),
        lambda: web.json_response([1]),
        lambda: web.json_response({"choices": [{"text": None, "finish_reason": "stop"}]}),
        lambda: web.json_response({"choices": [{"text": "x = ", "finish_reason": "abort"}]}),
        lambda: asyncio.sleep(60),
    ],
)
async def test_a_broken_answer_is_retried(respond):
    async with (
        serving(intercept=first_times(1, respond)) as server,
        policy_for(server, timeout_seconds=0.5) as policy,
    ):
        assert await policy.sample(REQUEST) == await sample_from(REQUEST)


async def test_random_failures_change_no_result():
    rng = random.Random(0)
    async with (
        serving() as steady,
        serving(intercept=lambda b: error(503, "Busy") if rng.random() < 0.2 else None) as flaky,
        policy_for(steady) as calm,
        policy_for(flaky) as disturbed,
    ):
        results = await trees(disturbed, 200), await trees(calm, 200)
    first, second = ([[c.text for c in tree] for tree in result] for result in results)
    assert first == second
    assert len(flaky.bodies) > 220


async def test_a_few_quick_errors_move_no_tree_off_a_busy_endpoint():
    async with (
        serving(delay=0.2, intercept=first_times(8, lambda: error(500, "Hiccup"))) as a,
        serving(delay=0.2) as b,
        policy_for(a, b) as policy,
    ):
        await trees(policy, 40)
    assert (len(a.bodies), len(b.bodies)) == (28, 20)


@pytest.mark.parametrize("header", [lambda: "0.3", lambda: formatdate(time.time() + 1.4)])
async def test_retry_after_holds_back_every_request(header):
    times = []

    def throttle(body):
        times.append(time.monotonic())
        return error(429, "Slow down", **{"Retry-After": header()}) if len(times) == 1 else None

    async with serving(intercept=throttle) as server, policy_for(server) as policy:
        first = asyncio.create_task(policy.sample(REQUEST))
        await asyncio.wait([first], timeout=0.2)
        await asyncio.gather(first, policy.sample(REQUEST))
    assert min(times[1:]) - times[0] >= 0.3


@pytest.mark.parametrize(
    "respond",
    [
        lambda body: error(500, "Engine fault"),
        lambda body: error(429, "No quota"),
        lambda body: error(429, "No quota", **{"Retry-After": "86400"}),
        lambda body: error(404, "No such model"),
        lambda body: asyncio.sleep(60),
    ],
)
async def test_an_outage_ends_every_wait(respond):
    async with (
        serving(intercept=respond) as server,
        policy_for(server, outage_seconds=0.2, timeout_seconds=0.1) as policy,
    ):
        errors = await asyncio.gather(
            *(policy.sample(REQUEST) for _ in range(20)), return_exceptions=True
        )
    assert {type(e) for e in errors} == {PolicyUnavailable}
    assert server.url in str(errors[0])


@pytest.mark.parametrize("respond", [lambda: error(500, "Cannot parse"), lambda: asyncio.sleep(60)])
async def test_a_request_that_alone_breaks_the_server_is_rejected(respond):
    def choke(body):
        return respond() if body["prompt"] == "poison" else None

    async with (
        serving(intercept=choke) as server,
        policy_for(server, timeout_seconds=0.2) as policy,
    ):
        with pytest.raises(RequestRejected, match="while others were served"):
            await policy.sample(replace(REQUEST, prompt="poison"))
        assert len(await policy.sample(REQUEST)) == 3


async def test_requests_outlast_a_restart():
    async with serving(delay=60) as server, policy_for(server) as policy:
        pending = trees(policy, 20)
        await asyncio.wait([pending], timeout=0.1)
        await server.stop()
        await asyncio.wait([pending], timeout=0.1)
        server.delay = 0
        await server.start()
        assert len(await pending) == 20


async def test_trees_spread_evenly_and_each_stays_on_one_endpoint():
    async with serving() as a, serving() as b, serving() as c, policy_for(a, b, c) as policy:
        await trees(policy, 30)
        for count in (7, 30, 11):
            await trees(policy, count)
    assert [len({body["prompt"] for body in s.bodies}) for s in (a, b, c)] == [10, 10, 10]


async def test_new_trees_avoid_the_loaded_endpoint():
    async with serving(delay=60) as slow, serving() as fast, policy_for(slow, fast) as policy:
        pair = [asyncio.create_task(policy.sample(REQUEST)) for _ in range(2)]
        _, (stuck,) = await asyncio.wait(pair, return_when=asyncio.FIRST_COMPLETED)
        for i in range(10):
            await policy.sample(replace(REQUEST, affinity=str(i)))
        stuck.cancel()
    assert (len(slow.bodies), len(fast.bodies)) == (1, 11)


async def test_a_dead_endpoint_is_taken_out_and_brought_back(caplog):
    async with serving() as a, serving() as b, policy_for(a, b) as policy:
        await trees(policy, 10)
        await b.stop()
        await trees(policy, 10)
        assert len(a.bodies) == 15
        await b.start()
        b.bodies.clear()
        async with asyncio.timeout(30):
            while len(b.bodies) < 5:
                await trees(policy, 4, name=f"late {len(a.bodies)}")
    said = Counter(r.getMessage().split(",")[0] for r in caplog.records if "stepmine" in r.name)
    assert said == {f"{b.url} is out": 1, f"{b.url} is back.": 1}


async def test_an_endpoint_that_fails_fast_does_not_soak_up_the_requests():
    async with (
        serving(intercept=lambda body: error(500, "Engine dead")) as broken,
        serving(delay=0.01) as working,
        policy_for(broken, working) as policy,
    ):
        for wave in range(10):
            await trees(policy, 20, name=f"wave {wave}")
    assert len(working.bodies) >= 200
    assert len(broken.bodies) < 50


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Input length (9 tokens) exceeds the maximum allowed length (8 tokens)."),
        (500, "the request exceeds the available context size, try increasing it"),
        (500, "Context size has been exceeded."),
    ],
)
async def test_an_overlong_prompt_is_known_in_any_words_and_sent_twice(status, message):
    async with serving(intercept=lambda body: error(status, message)) as server:
        with pytest.raises(PromptTooLong):
            async with policy_for(server) as policy:
                await policy.sample(replace(REQUEST, max_tokens=512))
    assert [body["max_tokens"] for body in server.bodies] == [512, 1]


@pytest.mark.parametrize("refusal", ["seed is out of range", "Bad request", "Invalid body: {}"])
async def test_a_refusal_of_the_seed_drops_the_seed_alone(refusal):
    def refuse(body):
        return error(400, refusal.format(list(body))) if "seed" in body else None

    async with serving(intercept=refuse) as server, policy_for(server) as policy:
        await policy.sample(REQUEST)
        sent = len(server.bodies)
        await policy.sample(REQUEST)
    assert len(server.bodies) == sent + 1
    assert server.bodies[0].keys() - server.bodies[-1].keys() == {"seed"}
    assert server.bodies[-1]["n"] == REQUEST.n


async def test_llama_cpp_is_told_to_keep_the_markers():
    def llama_cpp(body):
        text = "a = 1<end>b" if "<end>" in body.get("preserved_tokens", ()) else "a = 1b"
        choices = [{"index": 0, "text": text, "finish_reason": "length"}]
        return web.json_response({"choices": choices, "timings": {}})

    request = SampleRequest("x", 0, 9, stop=("<end>",), markers=("<end>", "<output>"))
    async with serving(intercept=llama_cpp) as server, policy_for(server) as policy:
        samples = [each for _ in range(2) for each in await policy.sample(request)]
    assert [(each.text, each.stop) for each in samples] == [("a = 1", "<end>")] * 2
    assert len(server.bodies) == 3


@pytest.mark.parametrize(("is_deterministic", "requests"), [(True, 3), (False, 1)])
async def test_sglangs_samples_differ_even_if_it_is_deterministic(is_deterministic, requests):
    def sglang(body):
        seeds = [body["seed"] + (0 if is_deterministic else i) for i in range(body["n"])]
        ending = {"finish_reason": "length", "matched_stop": None}
        choices = [{"index": i, "text": str(seed)} | ending for i, seed in enumerate(seeds)]
        return web.json_response({"choices": choices})

    info = {"enable_deterministic_inference": is_deterministic}
    async with serving(intercept=sglang, info=info) as server, policy_for(server) as policy:
        assert [each.text for each in await policy.sample(REQUEST)] == ["7", "8", "9"]
    assert len(server.bodies) == requests
