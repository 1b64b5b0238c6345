"""TRL's trainers on exports as they are: a real tokenizer, and a small model of its family."""

import datasets
import pytest
import transformers
import trl

import stepmine
from stepmine.formats.rstar import Rstar

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MODEL)


def train(trainer, config, head, recipe, workspace, folder, tokenizer):
    stepmine.export(recipe, format="trl", out=folder / "data", workspace=workspace, validation=0.2)
    splits = datasets.load_dataset(str(folder / "data"), cache_dir=str(folder / "cache"))
    transformers.set_seed(0)
    shape = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_labels=1,
    )
    arguments = config(
        output_dir=str(folder / "model"),
        max_steps=4,
        per_device_train_batch_size=2,
        learning_rate=1e-2,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
    )
    model = head(shape)
    before = model.model.norm.weight.detach().clone()
    made = trainer(
        model=model,
        args=arguments,
        train_dataset=splits["train"],
        eval_dataset=splits["validation"],
        processing_class=tokenizer,
    )
    assert 0 < made.train().training_loss < 20
    assert not model.model.norm.weight.equal(before)
    assert len(made.train_dataset) == len(splits["train"])
    return zip(splits["train"], made.train_dataset, strict=True)


def test_sft_trainer_learns_the_completion_after_the_prompts_own_tokens(mined, tmp_path, tokenizer):
    kinds = trl.SFTTrainer, trl.SFTConfig, transformers.LlamaForCausalLM
    for row, seen in train(*kinds, "sft", mined, tmp_path, tokenizer):
        prompt = tokenizer(row["prompt"])["input_ids"]
        assert row["prompt"].endswith(Rstar.opening)
        assert seen["input_ids"][: len(prompt)] == prompt
        learnt = [token for token in seen["labels"] if token != -100]
        assert tokenizer.decode(learnt) == row["completion"] + tokenizer.eos_token


def test_reward_trainer_sees_both_sides_whole(mined, tmp_path, tokenizer):
    kinds = trl.RewardTrainer, trl.RewardConfig, transformers.LlamaForSequenceClassification
    for row, seen in train(*kinds, "ppm", mined, tmp_path, tokenizer):
        for side in ("chosen", "rejected"):
            text = row["prompt"] + row[side] + tokenizer.eos_token
            assert tokenizer.decode(seen[f"{side}_ids"]) == text
