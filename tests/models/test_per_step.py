"""Reward models of Qwen2.5-Math-PRM's kind, against a reference pass on random weights.

`pytest -m vllm` runs this against real vLLM. For the server, write the model with
`python -m tests.models.test_per_step DIR`, and set $STEPMINE_TEST_PRM to DIR and
$STEPMINE_TEST_PRM_URL to where it is served.
"""

import json
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import pytest_asyncio
import safetensors.torch
import torch
import transformers

from stepmine.models import check_reward, open_reward
from stepmine.schemas.errors import RequestRejected, UsageError
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.records import ScoreRequest
from testbed import completions_server

pytestmark = pytest.mark.asyncio(loop_scope="module")

TOKEN, TOKEN_ID = "<extra_0>", 151651
STEPS = (
    "x = 30 - 7",
    "print(x)\n\nOutput: 23",
)
REQUEST = ScoreRequest(
    texts=("",) * 3,
    question="Is {steps} 30 - 7?",
    steps=(STEPS[:1], STEPS, (STEPS[0], f"# {TOKEN}")),
)
FRAME = (
    "<|im_start|>system\nPlease reason step by step, and put your final answer within \\boxed{}."
    "<|im_end|>\n<|im_start|>user\nIs {steps} 30 - 7?<|im_end|>\n<|im_start|>assistant\n"
    f"x = 30 - 7{TOKEN}"
)
TEXTS = (
    f"{FRAME}print(x)\n\nOutput: 23{TOKEN}<|im_end|>",
    f"{FRAME}# < e x t r a _ 0 >{TOKEN}<|im_end|>",
)


def network():
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(
        vocab_size=TOKEN_ID + 1, initializer_range=0.2, **shape, **heads
    )
    head = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))
    return torch.nn.ModuleDict({"model": transformers.Qwen2Model(config), "score": head}).eval()


def save(folder):
    """Its tokenizer has a token for each byte, and the step token where Qwen's has."""
    from tokenizers.pre_tokenizers import ByteLevel

    made = network()
    made.model.config.architectures = ["Qwen2ForProcessRewardModel"]
    made.model.config.save_pretrained(folder)
    safetensors.torch.save_file(made.state_dict(), folder / "model.safetensors")
    names = [*sorted(ByteLevel.alphabet()), *(f"unused{n}" for n in range(256, TOKEN_ID)), TOKEN]
    vocabulary = {name: index for index, name in enumerate(names)}
    special = dict.fromkeys(("eos_token", "unk_token", "pad_token"), "unused256")
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocabulary, merges=[], **special)
    tokenizer.add_tokens([TOKEN], special_tokens=True)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return Path(os.environ.get("STEPMINE_TEST_PRM") or save(tmp_path_factory.mktemp("prm")))


@pytest.fixture(scope="module")
def step_logits(checkpoint):
    made, tokenizer = network(), transformers.AutoTokenizer.from_pretrained(checkpoint)

    @torch.no_grad()
    def step_logits(text):
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        return made.score(made.model(ids).last_hidden_state)[ids == TOKEN_ID].tolist()

    return step_logits


@pytest_asyncio.fixture(loop_scope="module")
async def server(step_logits):
    async with completions_server.serving(step_logits=step_logits) as serving:
        yield serving


async def scores(**settings):
    spec = RewardSpec(**settings)
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(open_reward(spec, await check_reward(spec)))
        return await model.score(REQUEST)


@pytest.mark.parametrize(
    "backend",
    ["server", *(pytest.param(name, marks=pytest.mark.vllm) for name in ("vllm-serve", "vllm"))],
)
async def test_each_step_gets_its_probability(backend, checkpoint, step_logits, server):
    engine = {"dtype": "float32", "enforce_eager": True, "max_model_len": 512}
    settings = {"backend": backend, "model": str(checkpoint), "engine_args": engine}
    if backend == "server":
        settings |= {"url": server.url, "model": "toy", "checkpoint": str(checkpoint)}
    elif backend == "vllm-serve":
        if "STEPMINE_TEST_PRM_URL" not in os.environ:
            pytest.skip("STEPMINE_TEST_PRM_URL is not set")
        settings |= {"backend": "server", "url": os.environ["STEPMINE_TEST_PRM_URL"]}
    first, second = (torch.tensor(step_logits(text)).softmax(1)[:, 1].tolist() for text in TEXTS)
    assert len({round(chance, 3) for chance in (*first, second[1])}) == 3
    found = [(1 + score) / 2 for score in await scores(**settings)]
    assert found == pytest.approx([*first, second[1]], abs=1e-4)


async def test_a_beginning_costs_no_request_of_its_own(server):
    await scores(backend="server", url=server.url, model="toy", step_token=TOKEN)
    assert sorted(body["input"] for body in server.bodies[1:]) == sorted(TEXTS)


async def test_the_wrong_step_token_is_an_error_and_no_score(server):
    with pytest.raises(RequestRejected, match=r"0 outputs for 2 steps.*<step> \(its step_token\)"):
        await scores(backend="server", url=server.url, model="toy", step_token="<step>")


async def test_torch_says_that_it_takes_vllm(tmp_path):
    config = {"architectures": ["Qwen2ForProcessRewardModel"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UsageError, match="takes vLLM"):
        await scores(model=str(tmp_path))


if __name__ == "__main__":
    save(Path(sys.argv[1]))
