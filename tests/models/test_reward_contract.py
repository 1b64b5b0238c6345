"""What every reward back end owes the search: transformers' own logit, calibrated.

`pytest -m vllm` runs the suite against real vLLM. It needs a trained PPM in the folder
$STEPMINE_TEST_PPM, and for the server that folder served at $STEPMINE_TEST_REWARD_URL.
"""

import asyncio
import json
import math
import os
import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import pytest_asyncio
import torch
import transformers

import stepmine
from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import render
from stepmine.models import check_reward, open_reward
from stepmine.models.calibration import CONFIG_KEY, read_calibration
from stepmine.models.torch.decoder import Decoder
from stepmine.schemas.errors import PolicyUnavailable, PromptTooLong, UsageError
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.records import ScoreRequest
from testbed import completions_server

pytestmark = pytest.mark.asyncio(loop_scope="module")

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE_ARGS = {"dtype": "float32", "enforce_eager": True, "max_model_len": 256}
STEPS = [f"<code>\n# Take {n} from 30\nx = 30 - {n}\n<end_of_step>\n" for n in (2, 7, 11)]
TEXTS = tuple(
    render(Rstar.tuned_prompt, "Ada has 30 pens, and loses 7. How many now?", steps)
    for steps in (*STEPS, STEPS[1] + "print(x)\n<end_of_code>\n<output>23<end_of_output>\n")
)


def save_tiny(folder, kind, **settings):
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=49152,
        num_hidden_layers=2,
        max_position_embeddings=256,
        initializer_range=0.2,
        num_labels=1,
        **shape | settings,
    )
    kind(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    if trained := os.environ.get("STEPMINE_TEST_PPM"):
        return Path(trained)
    record = {CONFIG_KEY: {"scale": 3.0, "bias": 0.25, "closing_token": "<|im_end|>"}}
    kind = transformers.LlamaForSequenceClassification
    return save_tiny(tmp_path_factory.mktemp("ppm"), kind, pad_token_id=0, **record)


@pytest.fixture(scope="module")
def logit(checkpoint):
    load = transformers.AutoModelForSequenceClassification.from_pretrained
    model = load(checkpoint, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)

    @torch.no_grad()
    def logit(text):
        ids = tokenizer(text, return_tensors="pt", verbose=False)["input_ids"]
        fits = ids.shape[1] <= model.config.max_position_embeddings
        return model(ids).logits.item() if fits else None

    return logit


@pytest.fixture(scope="module")
def expected(checkpoint, logit):
    told = json.loads((checkpoint / "config.json").read_text())[CONFIG_KEY]
    logits = [logit(text + told["closing_token"]) for text in TEXTS]
    scores = [math.tanh((each + told["bias"]) / told["scale"]) for each in logits]
    assert max(scores) - min(scores) > 1e-2
    return pytest.approx(scores, abs=1e-4)


async def opened(stack, spec):
    return await stack.enter_async_context(open_reward(spec, await check_reward(spec)))


@pytest_asyncio.fixture(
    scope="module",
    loop_scope="module",
    params=[
        "server",
        "torch",
        pytest.param("vllm-serve", marks=pytest.mark.vllm),
        pytest.param("vllm", marks=pytest.mark.vllm),
    ],
)
async def model(request, checkpoint, logit):
    async with AsyncExitStack() as stack:
        settings = {"backend": request.param, "model": str(checkpoint), "engine_args": ENGINE_ARGS}
        if request.param == "server":
            server = await stack.enter_async_context(completions_server.serving(logit=logit))
            settings |= {"url": server.url, "model": "toy", "checkpoint": str(checkpoint)}
        elif request.param == "vllm-serve":
            if "STEPMINE_TEST_REWARD_URL" not in os.environ:
                pytest.skip("STEPMINE_TEST_REWARD_URL is not set")
            settings |= {"backend": "server", "url": os.environ["STEPMINE_TEST_REWARD_URL"]}
        yield await opened(stack, RewardSpec(**settings))


async def test_scores_are_the_checkpoints_own(model, expected):
    for _ in range(2):  # The second time, from the prefix cache.
        assert await model.score(ScoreRequest(TEXTS)) == expected


async def test_batching_changes_no_score(model, expected):
    singles = await asyncio.gather(*(model.score(ScoreRequest((text,))) for text in TEXTS))
    assert [score for (score,) in singles] == expected
    assert await model.score(ScoreRequest(())) == []


async def test_a_text_over_the_context_is_refused_and_not_cut(model, expected):
    with pytest.raises(PromptTooLong):
        await model.score(ScoreRequest((TEXTS[0], "x = 1\n" * 9000)))
    assert await model.score(ScoreRequest(TEXTS)) == expected


async def test_torch_reads_a_shared_prefix_once(checkpoint, monkeypatch):
    async with AsyncExitStack() as stack:
        model, read = await opened(stack, RewardSpec(model=str(checkpoint), cache_mb=64)), []
        compute = Decoder.compute

        def counting(self, spans):
            read.append(sum(len(span.tokens) for span in spans))
            compute(self, spans)

        monkeypatch.setattr(Decoder, "compute", counting)
        await model.score(ScoreRequest(TEXTS[1:2]))
        await model.score(ScoreRequest(TEXTS[1:2] * 2 + TEXTS[3:]))
    assert len(read) == 2
    assert read[1] < read[0] / 2


async def test_torch_scores_more_than_its_cache_holds(checkpoint, logit):
    texts = tuple(f"{n} " * 60 for n in range(40))
    spec = RewardSpec(model=str(checkpoint), cache_mb=1, scale=9, bias=0, closing_token="")
    async with AsyncExitStack() as stack:
        scores = await (await opened(stack, spec)).score(ScoreRequest(texts))
    assert scores == pytest.approx([math.tanh(logit(text) / 9) for text in texts], abs=1e-4)


@pytest.fixture(scope="module")
def rstar(tmp_path_factory):
    """A checkpoint of rStar's kind, and its scores."""
    folder = save_tiny(tmp_path_factory.mktemp("rstar"), transformers.LlamaForCausalLM)
    head = {"v_head.summary.weight": torch.randn(1, 64), "v_head.summary.bias": torch.tensor([0.7])}
    torch.save(head, folder / "value_head.bin")
    body = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        states = [body(**tokenizer(t, return_tensors="pt")).last_hidden_state[0, -1] for t in TEXTS]
    values = torch.nn.functional.linear(torch.stack(states), *head.values())
    return folder, pytest.approx(torch.tanh(values[:, 0] / 5).tolist(), abs=1e-4)


@pytest.mark.parametrize("backend", ["torch", pytest.param("vllm", marks=pytest.mark.vllm)])
async def test_rstars_value_head_loads(rstar, backend):
    spec = RewardSpec(backend=backend, model=str(rstar[0]), engine_args=ENGINE_ARGS)
    async with AsyncExitStack() as stack:
        assert await (await opened(stack, spec)).score(ScoreRequest(TEXTS)) == rstar[1]


async def test_rstars_value_head_converts_to_a_classifier(rstar, tmp_path):
    stepmine.convert_reward(rstar[0], out=tmp_path)
    async with AsyncExitStack() as stack:
        model = await opened(stack, RewardSpec(model=str(tmp_path)))
        assert await model.score(ScoreRequest(TEXTS)) == rstar[1]


@pytest.mark.parametrize(("pad", "closing"), [("<|im_end|>", ""), ("<|endoftext|>", "<|im_end|>")])
async def test_a_checkpoint_from_plain_trl_is_read_as_it_was_trained(
    tmp_path, caplog, pad, closing
):
    save_tiny(tmp_path, transformers.LlamaForSequenceClassification, pad_token_id=0)
    transformers.AutoTokenizer.from_pretrained(SMOL, pad_token=pad).save_pretrained(tmp_path)
    assert read_calibration(RewardSpec(model=str(tmp_path))).closing_token == closing
    assert "does not record how it was trained" in caplog.text


async def test_what_is_no_reward_model_is_named(rstar, tmp_path):
    folder = shutil.copytree(rstar[0], tmp_path / "policy", ignore=lambda *_: ["value_head.bin"])
    with pytest.raises(UsageError, match="is no reward model"):
        await check_reward(RewardSpec(model=str(folder)))
    async with completions_server.serving() as server:
        spec = RewardSpec(backend="server", model="toy", url=server.url)
        with pytest.raises(UsageError, match=r"no /classify API.*reward\.url"):
            await check_reward(spec)
    with pytest.raises(PolicyUnavailable, match=r"(?s)reward server.*--runner pooling"):
        await check_reward(spec)


async def test_the_server_is_asked_again_after_a_fault():
    faults = [completions_server.error(500, "Engine fault")]
    async with (
        completions_server.serving(logit=len) as server,
        AsyncExitStack() as stack,
    ):
        spec = RewardSpec(backend="server", model="toy", url=server.url, scale=4, closing_token="!")
        model = await opened(stack, spec)
        server.intercept = lambda _: faults.pop() if faults else None
        assert await model.score(ScoreRequest(("abc",))) == [math.tanh(1)]
    assert not faults
