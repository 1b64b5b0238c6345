"""`export --tokenizer`."""

import json

import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine import EmptyExport, UsageError
from tests.support.commands import cli
from tests.support.recordings import write_rows

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture
def export(mined, tmp_path):
    def run(recipe="sft", **options):
        defaults = {"workspace": mined, "format": "trl", "tokenizer": MODEL, "validation": 0}
        return stepmine.export(recipe, out=tmp_path / "out", overwrite=True, **defaults | options)

    return run


def written(export):
    return pq.read_table(f"{export.out}/train.parquet").to_pylist()


def test_a_pair_counts_as_its_longer_side_and_long_ones_are_dropped(export, tokenizer):
    def length(row):
        texts = (row["prompt"] + row[side] + tokenizer.eos_token for side in ("chosen", "rejected"))
        return max(len(tokenizer.encode(text)) for text in texts)

    whole = export("ppm")
    rows = written(whole)
    lengths = sorted(map(length, rows))
    assert (whole.tokens.total, whole.tokens.longest) == (sum(lengths), lengths[-1])
    assert whole.tokens.median == lengths[(len(lengths) - 1) // 2]

    cut = export("ppm", max_tokens=whole.tokens.median)
    assert written(cut) == [row for row in rows if length(row) <= whole.tokens.median] != rows
    assert cut.funnel.drops[-1].reason == "too_many_tokens"
    assert cut.funnel.kept == cut.rows["train"]
    with open(f"{cut.out}/manifest.json") as file:
        manifest = json.load(file)
    assert manifest["tokens"]["longest"] == whole.tokens.median
    sources = manifest["lineage"]["sources"]
    assert sum(each["problems"] for each in sources) == len({r["problem_id"] for r in written(cut)})


def test_every_trainers_layout_has_the_same_text(export):
    totals = {
        format: export(format=format).tokens.total
        for format in ("trl", "llama-factory", "openrlhf", "verl", "rstar")
    }
    assert len(set(totals.values())) == 1, totals
    assert export("step_labels").tokens.total > export("rl_prompts").tokens.total > 0


@pytest.mark.parametrize("format", ["trl", "verl", "llama-factory"])
def test_chats_are_counted_in_the_models_template(export, tokenizer, tmp_path, format):
    solutions = {"Short?": r"It is \boxed{2}.", "Long?": "Well then. " * 800 + r"So \boxed{2}."}
    rows = ({"question": q, "answer": "2", "solution": s} for q, s in solutions.items())
    options = {"solution": "solution", "format": "prose", "name": "a", "workspace": tmp_path / "w"}
    file = write_rows(tmp_path / "a.jsonl", *rows)
    stepmine.import_solutions(file, overrides=["policy.api=chat"], **options)
    in_trl = written(export(workspace=tmp_path / "w", tokenizer=None))
    chats = [list(map(json.loads, row["messages"])) for row in in_trl]
    lengths = [len(tokenizer.apply_chat_template(chat)["input_ids"]) for chat in chats]
    tokens = export(workspace=tmp_path / "w", format=format).tokens
    assert (tokens.total, tokens.longest, tokens.over_limit) == (sum(lengths), max(lengths), 1)


def test_a_dry_run_counts_and_writes_nothing(mined, tmp_path):
    options = "--tokenizer", MODEL, "--dry-run", "--out", tmp_path / "out"
    shown = cli("export", "sft", "-w", mined, *options).stdout
    assert "over the trainer's default max_length of 1,024" in shown
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"tokenizer": None, "max_tokens": 9}, UsageError, "needs --tokenizer"),
        ({"format": "parquet"}, UsageError, "only the recipe's columns"),
        ({"max_tokens": 0}, UsageError, "at least 1"),
        ({"max_tokens": 1}, EmptyExport, "too_many_tokens dropped the last"),
    ],
)
def test_what_cannot_be_done_is_said(export, tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        export(**options)
    assert not (tmp_path / "out").exists()
