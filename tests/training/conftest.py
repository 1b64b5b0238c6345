import random
from importlib import import_module

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import stepmine
from testbed.stories.model import untrained
from testbed.stories.world import make_stories


def call_here(function, *arguments, processes=None):
    module, _, name = function.partition(":")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return getattr(import_module(module), name)(*arguments)
    finally:
        torch.set_num_threads(threads)


@pytest.fixture
def in_process(monkeypatch):
    """Spares a test the seconds that a new process takes to import TRL."""
    monkeypatch.setattr("stepmine.training.process.call", call_here)


@pytest.fixture(scope="session")
def stories():
    return [story for story in make_stories(300, seed=0) if len(story.events) == 1][:24]


@pytest.fixture(scope="session")
def crammer(stories, tmp_path_factory):
    """A real model of 0.1M parameters that has crammed guesses at `stories`, and solves some."""
    folder, rng = tmp_path_factory.mktemp("crammer"), random.Random(0)
    rows = [story.taught(rng) for story in stories * 100]
    blank = untrained(
        folder / "blank", [row["prompt"] + row["completion"] for row in rows], width=64, layers=1
    )
    pq.write_table(pa.Table.from_pylist(rows), folder / "train.parquet")
    settings = {"epochs": 1, "batch_size": 12, "device_batch_size": 12, "learning_rate": 1e-2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stepmine.training.process.call", call_here)
        out = folder / "crammer"
        stepmine.train("policy", model=str(blank), data=folder, out=out, overrides=settings)
    return out


@pytest.fixture(scope="session", params=[True], ids=["tied"])
def base(tmp_path_factory, request):
    """Its tokenizer lacks the markers, and pads with its end-of-text token."""
    folder = tmp_path_factory.mktemp("base")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer = tokenizer.train_new_from_iterator(["# Step 1: add 2\nx = 1 + 2"], 400)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        tie_word_embeddings=request.param,
    )
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
