"""Exports of the formats that models write untuned, against what the server was asked."""

import json
import re
import runpy
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest
import transformers
import trl

import stepmine
from stepmine.curation import loss_mask
from stepmine.formats.prose import Prose
from stepmine.jobs.evolve.plan import round_job
from testbed.chat_server import ChatServer, multiplier
from testbed.completions_server import on_a_thread
from tests.training.conftest import call_here

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is 6 times 7?"
CHAT = {"api": "chat", "system": "Be exact.", "thinking": True}
WAYS = {
    "prose": {"format": "prose"},
    "prose chat": {"format": "prose", **CHAT},
    "fenced": {"format": "fenced"},
    "fenced chat": {"format": "fenced", **CHAT},
    "fenced framed": {"format": "fenced", "chat_template": True},
    "tool_calls": {"format": "tool_calls", **CHAT},
}
CELL = "We multiply.\n\nIn Python:\n```python\nn = 6 * 7\nn\n```\n```output"
THOUGHT = "<think>\nPerhaps 6 * 7, or \\boxed{1}.\n</think>\n\n"
PROSE = "6 * 7 is 42.\n\nSo it is \\boxed{42}.\n\nThat is all."
ANSWER = "It is \\boxed{42}.<|im_end|>"
CALL = '<tool_call>\n{"name": "python", "arguments": {"code": "n = 6 * 7\\nn"}}\n</tool_call>'
OWN_TEXT = {
    "prose": f"We multiply.\n\n{PROSE}<|im_end|>",
    "prose chat": f"{THOUGHT}{PROSE}<|im_end|>",
    "fenced": CELL + ANSWER,
    "fenced chat": THOUGHT + CELL + ANSWER,
    "fenced framed": CELL + ANSWER,
    "tool_calls": f"{THOUGHT}I will compute it.\n{CALL}<|im_end|><think>\n\n</think>\n\n{ANSWER}",
}
"""What must have a loss, and nothing else."""


def search(folder, policy, round=1):
    """The bodies of the requests."""
    solve = multiplier(policy["format"], thinks="thinking" in policy)

    def write(written, seed, body):
        if policy.get("chat_template"):
            written = "".join(body["prompt"].partition("We multiply.")[1:])
        return solve(written, seed, body)

    (folder / "rows.csv").write_text(f"question,answer\n{QUESTION},42\n")
    with on_a_thread(ChatServer(write)) as server:
        job = {"round": round, "policy": server.model | policy, "search": {"unsteered_rollouts": 8}}
        stepmine.generate(job, workspace=folder / "w", problems=folder / "rows.csv")
    return server.searches


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A workspace, and the requests that made it. Each is made once."""
    made = {}

    def get(way):
        if way not in made:
            folder = tmp_path_factory.mktemp("searched")
            made[way] = folder / "w", search(folder, WAYS[way])
        return made[way]

    return get


def exported(workspace, folder, format="trl", recipe="sft", **more):
    out = folder / f"{recipe}-{format}"
    stepmine.export(recipe, format=format, out=out, workspace=workspace, validation=0, **more)
    return out, datasets.load_dataset(str(out), cache_dir=str(folder / "cache"))["train"]


def tokenizer_with(template=None):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    if template:
        file = Path(trl.__file__).parent / "chat_templates" / f"{template}.jinja"
        tokenizer.chat_template = file.read_text()
    return tokenizer


def tiny_model(tokenizer):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    return transformers.LlamaForCausalLM(config)


def learnt(tokenizer, row):
    return tokenizer.decode([token for token in row["labels"] if token != -100])


def as_served(tokenizer, body):
    """The text that a server makes of a request."""
    if "prompt" in body:
        return body["prompt"]
    messages = json.loads(json.dumps(body["messages"]))
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    continues = body.get("continue_final_message", False)
    return tokenizer.apply_chat_template(
        messages,
        tools=body.get("tools"),
        continue_final_message=continues,
        add_generation_prompt=not continues,
        tokenize=False,
        **body["chat_template_kwargs"],
    )


@pytest.mark.parametrize("way", [way for way in WAYS if way != "fenced framed"])
def test_trl_trains_on_the_searched_text_with_no_loss_on_output(searched, way, tmp_path):
    workspace, bodies = searched(way)
    out, rows = exported(workspace, tmp_path)
    tokenizer, card = tokenizer_with("qwen3"), (out / "README.md").read_text()
    by_role = "`assistant_only_loss=True`" in card
    if "loss_mask.py" in card and not by_role:
        tokenize = runpy.run_path(str(out / "loss_mask.py"))["tokenize"]
        rows = rows.map(tokenize, fn_kwargs={"tokenizer": tokenizer})
    settings = trl.SFTConfig(
        output_dir=str(tmp_path / "model"),
        max_steps=1,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
        assistant_only_loss=by_role,
    )
    trainer = trl.SFTTrainer(
        tiny_model(tokenizer), settings, train_dataset=rows, processing_class=tokenizer
    )
    assert 0 < trainer.train().training_loss < 20
    (seen,) = trainer.train_dataset
    assert learnt(tokenizer, seen).replace("<|im_end|>\n", "<|im_end|>") == OWN_TEXT[way]
    text = tokenizer.decode(seen["input_ids"])
    asked = [as_served(tokenizer, body) for body in bodies]
    on_the_path = [each for each in asked if QUESTION in each and "6 * 8" not in each]
    assert all(map(text.startswith, on_the_path))
    assert any(("\n42\n" if "prose" not in way else QUESTION) in each for each in on_the_path)


@pytest.mark.parametrize("way", WAYS)
def test_the_loss_mask_needs_no_generation_tags(searched, way, tmp_path):
    (row,) = exported(searched(way)[0], tmp_path)[1]
    tokenizer = tokenizer_with("qwen3" if way == "tool_calls" else None)
    assert learnt(tokenizer, loss_mask.tokenize(row, tokenizer)) == OWN_TEXT[way]


def test_a_framed_prompt_is_exported_as_its_message_or_as_it_was_sent(searched, tmp_path):
    workspace, bodies = searched("fenced framed")
    (row,) = exported(workspace, tmp_path)[1]
    assert row["messages"][0]["content"].startswith(f"{QUESTION}\n\nReason")
    out, (cut,) = exported(workspace, tmp_path, "verl")
    assert [m["content"] for m in cut["messages"] if m["role"] == "tool"] == ["\n42\n```\n"]
    tokenizer, template = tokenizer_with(), (out / "chat_template.jinja").read_text()
    *asked, answer = (
        tokenizer.apply_chat_template([message], chat_template=template, tokenize=False)
        for message in cut["messages"]
    )
    assert "".join(asked) in [body["prompt"] for body in bodies]
    assert row["messages"][0]["content"] in asked[0]
    assert answer == ANSWER


def test_each_trainer_gets_the_same_turns_with_no_null(searched, tmp_path):
    workspace, bodies = searched("tool_calls")
    (row,) = exported(workspace, tmp_path)[1]
    assert [sorted(message) for message in row["messages"]][-1] == ["content", "role"]
    assert row["chat_template_kwargs"] == bodies[-1]["chat_template_kwargs"]

    (verl,) = pq.read_table(exported(workspace, tmp_path, "verl")[0] / "train.parquet").to_pylist()
    assert None not in [value for message in verl["messages"] for value in message.values()]
    assert [{k: v for k, v in m.items() if v} for m in verl["messages"]] == row["messages"]
    assert json.dumps(verl["tools"]) == row["tools"] == json.dumps(bodies[-1]["tools"])

    out, (factory,) = exported(workspace, tmp_path, "llama-factory")
    turns = {turn["from"]: turn["value"] for turn in factory["conversations"]}
    assert list(turns) == ["system", "human", "function_call", "observation", "gpt"]
    assert turns["function_call"] == f"{THOUGHT}I will compute it.\n{CALL}"
    entry = json.loads((out / "dataset_info.json").read_text())["train"]
    assert entry["formatting"] == "sharegpt"
    assert entry["columns"] == {"messages": "conversations", "tools": "tools"}


@pytest.mark.parametrize("format", ["trl", "verl"])
@pytest.mark.parametrize("way", ["tool_calls", "fenced chat"])
def test_rl_prompts_are_the_searched_ones(searched, way, format, tmp_path):
    workspace, bodies = searched(way)
    every = {"difficulties": ["easy", "medium", "hard"]}
    (row,) = exported(workspace, tmp_path, format, "rl_prompts", parameters=every)[1]
    assert row["prompt"] == bodies[-1]["messages"][:2]


@pytest.mark.parametrize(
    ("way", "format"),
    [
        ("prose", "rstar"),
        ("fenced", "openrlhf"),
        ("fenced chat", "verl"),
        ("fenced chat", "llama-factory"),
        ("tool_calls", "openrlhf"),
    ],
)
def test_a_layout_that_would_teach_something_else_is_refused(searched, way, format, tmp_path):
    with pytest.raises(stepmine.UsageError, match=f"{format} cannot hold.* Use --format trl"):
        exported(searched(way)[0], tmp_path, format)
    assert not list(tmp_path.iterdir())


def test_runs_that_need_different_columns_are_refused(tmp_path):
    search(tmp_path, WAYS["prose"])
    search(tmp_path, WAYS["prose chat"], round=2)
    with pytest.raises(stepmine.UsageError, match="round-1 is plain text; round-2 is chat"):
        exported(tmp_path / "w", tmp_path)
    with pytest.raises(stepmine.UsageError, match="differ in their formats or prompts"):
        exported(tmp_path / "w", tmp_path, recipe="rl_prompts")
    assert "messages" in exported(tmp_path / "w", tmp_path, round=2)[1].column_names


@pytest.mark.parametrize(
    ("way", "template", "fault"),
    [("tool_calls", None, "tools"), ("prose chat", "deepseek_r1_distill", "thinking")],
)
def test_a_template_that_loses_something_is_refused(searched, way, template, fault, tmp_path):
    (row,) = exported(searched(way)[0], tmp_path)[1]
    with pytest.raises(ValueError, match=f"leaves out {fault}"):
        loss_mask.tokenize(row, tokenizer_with(template))


def test_train_adds_no_markers_and_gives_a_reward_model_text(searched, tmp_path, monkeypatch):
    monkeypatch.setattr("stepmine.training.process.call", call_here)
    workspace, tokenizer = searched("tool_calls")[0], tokenizer_with("qwen3")
    for part in (tokenizer, tiny_model(tokenizer)):
        part.save_pretrained(tmp_path / "base")
    for kind in ("policy", "reward"):
        trained = stepmine.train(
            kind,
            workspace=workspace,
            model=str(tmp_path / "base"),
            out=tmp_path / kind,
            overrides={"epochs": 1, "validation": 0},
        )
        assert trained.record["steps"] == 1
        own = transformers.AutoTokenizer.from_pretrained(trained.folder)
        assert own.get_vocab().keys() - tokenizer.get_vocab().keys() == {"<|pad|>"}
        assert own.chat_template == tokenizer.chat_template
    for pair in exported(workspace, tmp_path, recipe="ppm")[1]:
        assert pair["prompt"] == Prose.tuned_prompt.replace("{question}", QUESTION)


def test_the_next_round_asks_as_its_policy_was_trained():
    extra = {"top_k": 20, "chat_template_kwargs": {"effort": "low"}}
    server = {"backend": "server", "url": "http://127.0.0.1:1/v1", "model": "m"}
    policy = server | CHAT | {"continues_turns": False, "extra_body": extra}
    first = {1: {"policy": {"system": "Be brief."}}}
    job = stepmine.load_job({"policy": policy | {"format": "prose"}, "evolve": {"by_round": first}})
    later = round_job(job, 3).policy
    assert (later.api, later.prompt, later.system) == ("chat", "bootstrap", "Be brief.")
    assert (later.thinking, later.continues_turns) == (True, None)
    assert later.extra_body == {"chat_template_kwargs": {"effort": "low"}}
    marked = round_job(stepmine.load_job({"policy": policy}), 2).policy
    assert (marked.api, marked.prompt, marked.system) == ("completions", "tuned", None)


def test_evolve_refuses_a_base_model_without_tools_before_it_searches(tmp_path):
    policy = {"backend": "server", "url": "http://127.0.0.1:1/v1", "model": "m"}
    plan = {"backend": "torch", "policy_training": {"model": MODEL}}
    job = {"policy": policy | {"format": "tool_calls"}, "evolve": plan}
    (tmp_path / "rows.csv").write_text(f"question,answer\n{QUESTION},42\n")
    with pytest.raises(stepmine.UsageError, match=re.escape(f"{MODEL} leaves out tools")):
        stepmine.evolve(job, workspace=tmp_path / "w", problems=tmp_path / "rows.csv")
