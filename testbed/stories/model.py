"""A small Llama with a tokenizer of its own, warm-started on the teacher's solutions."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers
import transformers

import stepmine
from stepmine.formats.markers import MARKERS
from testbed.stories.world import Story


def untrained(folder: Path, texts: list[str], *, width: int, layers: int) -> Path:
    """Random weights, and byte pairs learnt from the texts: each word and number is one token."""
    pairs = tokenizers.ByteLevelBPETokenizer()
    special = ["<|end|>", "<|pad|>", *MARKERS]
    pairs.train_from_iterator(
        texts, vocab_size=960, min_frequency=8, special_tokens=special, show_progress=False
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pairs._tokenizer, eos_token=special[0], pad_token=special[1]
    )
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 32,
        max_position_embeddings=256,
        tie_word_embeddings=True,
        initializer_range=0.05,
        bos_token_id=None,
        eos_token_id=0,
        pad_token_id=1,
    )
    transformers.set_seed(0)
    transformers.logging.disable_progress_bar()
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def warm_start(
    folder: Path, stories: list[Story], epochs: int, *, width: int = 160, layers: int = 3
) -> Path:
    """Returns the model's folder. Called again, it resumes or finds the model there."""
    rng = random.Random(0)
    rows = [story.taught(rng) for story in stories]
    data, blank = folder / "taught", folder / "untrained"
    if not (data / "train.parquet").exists():
        # Without the outputs, so that the vocabulary is not spent on results.
        texts = [row["prompt"] + row["completion"].partition("<output>")[0] for row in rows]
        untrained(blank, texts, width=width, layers=layers)
        data.mkdir(exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows), data / "train.parquet")
    settings = {
        "epochs": epochs,
        "batch_size": 16,
        "device_batch_size": 16,
        "learning_rate": 2e-3,
        "trainer_args": {
            "warmup_steps": 40,
            "train_sampling_strategy": "group_by_length",
            "activation_checkpointing": False,
        },
    }
    out = folder / "start"
    stepmine.train("policy", model=str(blank), data=data, out=out, overrides=settings)
    return out
