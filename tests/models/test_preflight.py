import json
import subprocess
import sys
import traceback

import pytest
from pydantic import ValidationError

from stepmine.models import ModelInfo, chat_frame, check_policy, open_policy
from stepmine.schemas.errors import PolicyUnavailable, RequestRejected, UsageError
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.records import SampleRequest
from testbed.completions_server import MODEL, error, serving

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SECRET = "s3cr3t-value"
REQUEST = SampleRequest("Hello", seed=0, max_tokens=1)


def served(*urls, model=MODEL, **settings):
    return PolicySpec(backend="server", model=model, url=urls, **settings)


def everything_said(caught, caplog):
    ours = [record.getMessage() for record in caplog.records if record.name != "aiohttp.access"]
    return "\n".join(traceback.format_exception(caught.value) + ours)


def test_the_server_back_end_loads_no_model_library():
    program = (
        "import sys, stepmine.models.server.client, stepmine.models.server.inquiry\n"
        "sys.exit(len({'torch', 'transformers', 'vllm'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("lists_models", [True, False])
@pytest.mark.parametrize("path", ["", "/v1", "/v1/", "/v1/completions"])
async def test_a_working_server_passes(path, lists_models):
    async with serving(lists_models=lists_models) as server:
        assert await check_policy(served(server.url.removesuffix("/v1") + path)) == ModelInfo(MODEL)


async def test_a_wrong_model_is_told_the_right_ones():
    async with serving() as server:
        with pytest.raises(UsageError, match=r"does not serve other\. It serves: toy, toy-large"):
            await check_policy(served(server.url, model="other"))


async def test_a_wrong_path_is_an_error():
    async with serving() as server:
        with pytest.raises(UsageError, match="usually ends in /v1"):
            await check_policy(served(server.url + "0"))


async def test_a_dead_server_is_an_error_alone_and_a_warning_beside_a_live_one(caplog):
    async with serving() as live, serving() as dead:
        await dead.stop()
        with pytest.raises(PolicyUnavailable, match=dead.url):
            await check_policy(served(dead.url))
        assert await check_policy(served(dead.url, live.url)) == ModelInfo(MODEL)
    assert f"{dead.url} is down" in caplog.text


async def test_the_key_comes_from_the_named_variable(monkeypatch):
    monkeypatch.setenv("MY_KEY", SECRET + "\n")
    async with serving(key=SECRET) as server:
        spec = served(server.url, api_key_env="MY_KEY")
        await check_policy(spec)
        async with open_policy(spec) as policy:
            await policy.sample(REQUEST)
    assert server.authorizations == {f"Bearer {SECRET}"}


async def test_a_wrong_key_fails_at_once_and_is_never_shown(monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    async with serving(key="another") as server, open_policy(served(server.url)) as policy:
        with pytest.raises(UsageError, match=r"\$OPENAI_API_KEY") as before:
            await check_policy(served(server.url))
        with pytest.raises(PolicyUnavailable, match=r"\$OPENAI_API_KEY") as during:
            await policy.sample(REQUEST)
    assert SECRET not in everything_said(before, caplog) + everything_said(during, caplog)


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize("place", ["variable", "password", "query"])
async def test_a_server_that_echoes_a_secret_is_censored(place, status, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET if place == "variable" else "")
    async with serving(intercept=lambda body: error(status, f"Saw {SECRET}\x1b[2J")) as server:
        url = {
            "variable": server.url,
            "password": server.url.replace("//", f"//me:{SECRET}@"),
            "query": f"{server.url}?key={SECRET}",
        }[place]
        spec = served(url, outage_seconds=0.01)
        async with open_policy(spec) as policy:
            with pytest.raises((RequestRejected, PolicyUnavailable), match=r"Saw \*\*\*") as caught:
                await policy.sample(REQUEST)
    said = everything_said(caught, caplog) + repr(spec) + spec.model_dump_json()
    assert SECRET not in said
    assert "\x1b" not in said


@pytest.mark.parametrize(
    "settings",
    [
        {"url": f"me:{SECRET}@host/v1"},
        {"url": f"http://me:{SECRET}/x@host/v1"},
        {"url": f"http://me:{SECRET}@host:port/v1"},
        {"url": "http://host/v1", "api_key_env": SECRET},
        {"url": "http://host/v1", "engine_args": {"hf_token": SECRET}},
    ],
)
def test_a_misplaced_secret_is_refused_without_being_shown(settings):
    with pytest.raises(ValidationError) as caught:
        PolicySpec(backend="server", model=MODEL, **settings)
    assert SECRET not in str(caught.value)


async def test_a_hub_model_resolves_to_its_commit():
    assert len((await check_policy(PolicySpec(model=SMOL))).revision) == 40


async def test_a_model_folder_needs_a_configuration(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        await check_policy(PolicySpec(model=str(tmp_path / "absent")))
    with pytest.raises(UsageError, match=r"config\.json"):
        await check_policy(PolicySpec(model=str(tmp_path)))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama"}))
    assert await check_policy(PolicySpec(model=str(tmp_path))) == ModelInfo(str(tmp_path))


async def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(UsageError, match=r"stepmine\[vllm\]"):
        await check_policy(PolicySpec(backend="vllm", model=SMOL))


async def test_a_servers_chat_frame_leaves_out_the_bos_it_will_add():
    async with serving() as server:
        assert await chat_frame(served(server.url)) == ("[INST] ", " [/INST]")


async def test_the_chat_frame_falls_back_on_the_local_tokenizer(tmp_path):
    async with serving() as server:
        no_tokenizer_api = server.url.replace("/v1", "/other/v1")
        before, after = await chat_frame(served(no_tokenizer_api, model=SMOL))
        with pytest.raises(UsageError, match="chat_template to false"):
            await chat_frame(served(no_tokenizer_api, model=str(tmp_path)))
    assert before.startswith("<|im_start|>system")
    assert before.endswith("<|im_start|>user\n")
    assert after == "<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(("adds_bos", "before"), [(True, "U: "), (False, "<|im_start|>U: ")])
async def test_a_local_chat_frame_has_one_bos_in_all(adds_bos, before, tmp_path):
    from tokenizers.processors import TemplateProcessing
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    backend = AutoTokenizer.from_pretrained(SMOL).backend_tokenizer
    if adds_bos:
        backend.post_processor = TemplateProcessing("<|im_start|> $A", None, [("<|im_start|>", 1)])
    PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<|im_start|>",
        chat_template="{{ bos_token }}U: {{ messages[0].content }} A:",
    ).save_pretrained(tmp_path)
    assert await chat_frame(PolicySpec(model=str(tmp_path))) == (before, " A:")
