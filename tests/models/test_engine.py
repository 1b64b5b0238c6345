"""The torch engine against transformers' own generation, mostly on tiny random models.

Tests that take `device` also run on CUDA, where there is a GPU.
"""

import asyncio
import copy
import random
import threading

import pytest
import torch
import transformers

from stepmine.models import open_policy
from stepmine.models.hub import load_weights
from stepmine.models.torch import attention
from stepmine.models.torch.cache import CachePath
from stepmine.models.torch.call import SampleCall
from stepmine.models.torch.decoder import Decoder
from stepmine.models.torch.engine import Engine
from stepmine.models.torch.sampling import pick
from stepmine.models.torch.sequence import Vocabulary
from stepmine.schemas.errors import PolicyUnavailable, PromptTooLong, RequestRejected, UsageError
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.records import Finish, SampleRequest

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = {
    "vocab_size": 128,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 600,
    "initializer_range": 0.2,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
FAMILIES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED | {"head_dim": 32},
    "mistral": GROUPED,
    "gemma": GROUPED,
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {},
    "phi": {},
    "phi3": {"num_key_value_heads": 2},
}


class Ascii:
    def encode(self, text, **options):
        return list(text.encode("ascii"))

    def decode(self, tokens, **options):
        return bytes(tokens).decode()


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.no_grad():
        yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module", params=["cpu", *["cuda"] * torch.cuda.is_available()])
def device(request):
    return request.param


def tiny(family="llama", **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **TINY | FAMILIES.get(family, {}) | settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def engine_for(model, batch_size=64, slots=None):
    decoder = Decoder(copy.deepcopy(model), 8, threading.Event())
    decoder.capacity = slots or decoder.capacity
    return Engine(decoder, Vocabulary(Ascii(), frozenset()), batch_size)


def run(engine, requests, steps_between=0):
    calls = [SampleCall(request) for request in requests]
    for call in calls:
        engine.add(call)
        for _ in range(steps_between):
            engine.step()
    while engine.busy:
        engine.step()
    return [call.future.result(timeout=0) for call in calls]


def texts(results):
    return [[completion.text for completion in result] for result in results]


def prompts(count, seed=0):
    """Prompts under two long prefixes and none, some of which extend or repeat others."""
    rng = random.Random(seed)
    made = ["a shared preamble, " * 4, "another preamble of some length, " * 2, ""]
    for _ in range(count):
        made.append(rng.choice(made) + "".join(rng.choices("abc", k=rng.choice([0, 1, 9, 30]))))
    return [prompt or "x" for prompt in made[3:]]


def greedy(model, ids, count):
    ids = torch.tensor([ids], device=model.device)
    return model.generate(ids, max_new_tokens=count, do_sample=False)[0, ids.shape[1] :].tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_greedy_output_equals_transformers(family, device):
    model = tiny(family).to(device)
    requests = [SampleRequest(prompt, 0, 8, temperature=0) for prompt in prompts(8)]
    expected = [[Ascii().decode(greedy(model, Ascii().encode(r.prompt), 8))] for r in requests]
    assert texts(run(engine_for(model), requests, steps_between=1)) == expected


async def test_greedy_output_of_a_real_model_equals_transformers():
    preamble = (
        "# Each function below is short, correct, and has a name that says what it does.\n" * 2
    )
    requests = [
        SampleRequest(preamble + tail, 0, 8, temperature=0)
        for tail in ("def area(r):", "# Café ☕ prices\n")
    ]
    async with open_policy(PolicySpec(model=SMOL, device="cpu")) as policy:
        results = await asyncio.gather(*map(policy.sample, requests))
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    assert texts(results) == [
        [tokenizer.decode(greedy(model, tokenizer.encode(r.prompt), 8))] for r in requests
    ]


def plainly_sampled(model, request, index):
    """One sample, by a whole forward pass for each token."""
    rng = random.Random(request.seed + index)
    ids = Ascii().encode(request.prompt)
    for _ in range(request.max_tokens):
        logits = model(torch.tensor([ids], device=model.device)).logits[:, -1].cpu()
        ids.append(
            int(pick(logits, request.temperature, request.top_p, torch.tensor([rng.random()])))
        )
    return Ascii().decode(ids[len(request.prompt) :])


@pytest.fixture(scope="module")
def workload(device):
    model = tiny().to(device)
    rng = random.Random(1)
    requests = [
        SampleRequest(prompt, 100 * i, 9, rng.choice([1, 1, 3, 10]), *settings)
        for i, prompt in enumerate(prompts(14))
        for settings in [rng.choice([(0.1, 1.0), (0.3, 0.9), (1.0, 1.0)])]
    ]
    with torch.no_grad():
        expected = [[plainly_sampled(model, r, i) for i in range(r.n)] for r in requests]
    return model, requests, expected


@pytest.mark.parametrize(
    ("batch_size", "slots", "steps_between"),
    [(64, None, 0), (64, None, 2), (3, None, 0), (64, 200, 0), (64, 200, 3), (64, 260, 1)],
)
def test_samples_depend_on_neither_batch_nor_cache(workload, batch_size, slots, steps_between):
    model, requests, expected = workload
    engine = engine_for(model, batch_size, slots)
    for _ in range(2):  # The second time, samples retrace what is cached.
        assert texts(run(engine, requests, steps_between)) == expected


def test_the_kernel_for_gpus_gives_the_same_samples(workload, monkeypatch):
    model, requests, expected = workload
    monkeypatch.setattr(attention, "_fused", attention._plain)
    assert texts(run(engine_for(model), requests, steps_between=1)) == expected


def test_a_prompt_longer_than_one_pass_is_read_in_parts(device):
    length = {"cpu": 500, "cuda": 2500}[device]
    model = tiny(max_position_embeddings=length + 100).to(device)
    prompt = "".join(random.Random(0).choices("abcdef", k=length))
    results = run(engine_for(model), [SampleRequest(prompt + x, 0, 4, temperature=0) for x in "ab"])
    assert texts(results) == [
        [Ascii().decode(greedy(model, Ascii().encode(prompt + x), 4))] for x in "ab"
    ]
    assert sum(c.prompt_tokens - c.cached_tokens for (c,) in results) == length + 2


def test_a_cancelled_call_gives_up_its_seat_and_its_slots():
    engine = engine_for(tiny(), batch_size=1, slots=100)
    cancelled = SampleCall(SampleRequest("a" * 50, 0, 50, n=2))
    engine.add(cancelled)
    engine.step()
    cancelled.future.cancel()
    engine.step()
    assert not engine.busy
    assert run(engine, [SampleRequest("b" * 90, 0, 10)])[0][0].generated_tokens == 10


def test_the_context_ends_at_a_sliding_window():
    engine = engine_for(tiny("mistral", sliding_window=40))
    ((completion,),) = run(engine, [SampleRequest("a" * 37, 0, 20)])
    assert (completion.finish, completion.generated_tokens) == (Finish.LENGTH, 3)
    with pytest.raises(PromptTooLong):
        run(engine, [SampleRequest("a" * 40, 0, 20)])


def test_a_request_larger_than_the_cache_names_the_setting():
    with pytest.raises(RequestRejected, match="cache_mb"):
        run(engine_for(tiny(), slots=30), [SampleRequest("a" * 20, 0, 20)])


@pytest.mark.parametrize(
    ("family", "settings"),
    [("gemma2", GROUPED), ("bloom", {}), ("granite", {"logits_scaling": 4.0}), ("mamba", {})],
)
def test_a_model_that_would_run_wrongly_is_refused(family, settings):
    with pytest.raises(attention.Unsupported):
        engine_for(tiny(family, **settings))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_in_16_bits_logits_are_as_near_to_float32_as_transformers_own(device, dtype):
    exact = tiny().to(device)
    rounded = copy.deepcopy(exact).to(dtype)
    engine, requests = engine_for(rounded), [SampleRequest(p, 0, 5, n=2) for p in prompts(14)]
    ours, theirs = [], []
    for request, (sample, _) in zip(requests, run(engine, requests, 1), strict=True):
        assert sample.generated_tokens == 5
        ids = Ascii().encode(request.prompt + sample.text[:-1])
        path = CachePath(engine._cache, len(ids))
        assert not any(map(path.extend, ids))
        given = torch.tensor([ids], device=device)
        expected = exact(given).logits[0]
        ours.append(engine._decoder.logits(path.slots) - expected)
        theirs.append(rounded(given).logits[0] - expected)
    assert torch.cat(ours).norm() < 1.2 * torch.cat(theirs).norm()


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [
        (1.0, 1.0, [0.1, 0.0, 0.6, 0.3]),
        (0.5, 1.0, [1 / 46, 0.0, 36 / 46, 9 / 46]),
        (1.0, 0.7, [0.0, 0.0, 2 / 3, 1 / 3]),
        (1.0, 0.01, [0.0, 0.0, 1.0, 0.0]),
    ],
)
def test_tokens_are_picked_in_proportion(temperature, top_p, shares, device):
    logits = torch.tensor([0.1, 0.0, 0.6, 0.3], device=device).log().repeat(1000, 1)
    tokens = pick(logits, temperature, top_p, torch.arange(1000, device=device) / 1000)
    assert (tokens.bincount(minlength=4) / 1000).tolist() == pytest.approx(shares, abs=0.0011)
    assert 1 not in tokens


def test_a_wide_nucleus_matches_transformers():
    logits = torch.randn(1, 600, generator=torch.Generator().manual_seed(0)) / 4
    kept = transformers.TopPLogitsWarper(0.8)(None, logits).isfinite()[0].nonzero()[:, 0]
    tokens = pick(logits.repeat(4000, 1), 1.0, 0.8, torch.arange(4000) / 4000)
    assert tokens.unique().tolist() == kept.tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny(vocab_size=49152).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    return folder


def test_no_kernel_is_fetched_from_the_hub(folder):
    model, _ = load_weights(PolicySpec(model=str(folder)), "float32")
    assert not model.use_kernels


async def test_an_engine_fault_fails_every_call_clearly(folder, monkeypatch):
    def exhausted(self, spans):
        raise torch.OutOfMemoryError("out of memory")

    async with open_policy(PolicySpec(model=str(folder), cache_mb=8)) as policy:
        monkeypatch.setattr(Decoder, "compute", exhausted)
        for _ in range(2):
            with pytest.raises(PolicyUnavailable, match=r"out of memory.*batch_size"):
                await policy.sample(SampleRequest("Hello", 0, 4))


async def test_what_cannot_be_loaded_is_a_usage_error(folder, tmp_path):
    async def start(**settings):
        async with open_policy(PolicySpec(**settings)):
            pass

    with pytest.raises(UsageError, match="finds only cpu"):
        await start(model=str(folder), device="cuda:99")
    with pytest.raises(UsageError, match="Cannot load"):
        await start(model=str(tmp_path))
    tiny().model.save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(SMOL).save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="lacks weights"):
        await start(model=str(tmp_path))
