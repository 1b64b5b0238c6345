"""The columns and files in which each trainer takes each kind of example."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from stepmine.curation.examples import Row, Shape, pair, prompt, question, solution, steps
from stepmine.curation.recipe import nearest
from stepmine.schemas.errors import UsageError

PLAIN = ("parquet", "jsonl")
"""Formats that hold a recipe's own columns."""

_TEXT = pa.string()
_MESSAGES = pa.list_(pa.struct({"role": _TEXT, "content": _TEXT}))
_VERBATIM = {
    "chat_template.jinja": "{% for m in messages %}{{ m.content }}"
    "{% if m.role == 'assistant' %}{{ eos_token }}{% endif %}{% endfor %}"
}


@dataclass(frozen=True)
class ExampleLayout:
    columns: Mapping[str, pa.DataType | None]
    """None leaves a column's type to its values."""
    values: Callable[[Row], Sequence[Any]]
    """A row's value for each column. Rows also carry `index`, their place in the split."""
    usage: str
    """How to train on it, as Markdown."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of each further file that the trainer needs, by its name."""

    def convert(self, rows: Sequence[Row]) -> pa.Table:
        """The rows in this layout, plus `problem_id`, which trainers ignore, for tracing them."""
        columns = zip(*map(self.values, rows), strict=True)
        arrays = {
            name: _array(values, kind)
            for (name, kind), values in zip(self.columns.items(), columns, strict=True)
        }
        return pa.table(arrays | {"problem_id": [row["problem_id"] for row in rows]})


@dataclass(frozen=True)
class Trainer:
    extension: str
    layouts: Mapping[Shape, ExampleLayout]


def _array(values: Sequence[Any], kind: pa.DataType | None) -> pa.Array:
    if kind == pa.list_(pa.json_()):  # Arrow makes these only from lists of strings.
        return pa.array(values, pa.list_(_TEXT)).cast(kind)
    return pa.array(values, kind)


def _texts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, _TEXT)


def _alpaca(texts: Sequence[str]) -> list[str]:
    return [texts[0], "", *texts[1:]]


def _chat(*texts: str) -> list[dict[str, str]]:
    turns = zip(("user", "assistant"), texts, strict=False)
    return [{"role": role, "content": text} for role, text in turns]


def _verl_prompt(row: Row) -> list[Any]:
    reward = {"ground_truth": row["answers"][0], "style": "rule"}
    extra = {"index": row["index"], "answers": row["answers"]}
    return ["stepmine", _chat(prompt(row)), "math", reward, extra]


_TRL = {
    Shape.SOLUTIONS: ExampleLayout(
        _texts("prompt", "completion"),
        solution,
        "Give the splits to TRL's `SFTTrainer`, with a `max_length` above its default of 1024.",
    ),
    Shape.PAIRS: ExampleLayout(
        _texts("prompt", "chosen", "rejected"),
        pair,
        "Give the splits to TRL's `RewardTrainer`. It drops pairs over `max_length`, and appends "
        "the end-of-text token: append it too when you score with the model.",
    ),
    Shape.STEP_LABELS: ExampleLayout(
        {"prompt": _TEXT, "completions": pa.list_(_TEXT), "labels": pa.list_(pa.bool_())},
        lambda row: [*steps(row), row["labels"]],
        "This is the stepwise type that TRL's `PRMTrainer` took up to TRL 1.13. The steps join "
        "as they are, and need no separator.",
    ),
    Shape.OUTCOME_LABELS: ExampleLayout(
        _texts("prompt", "completion") | {"label": pa.bool_()},
        lambda row: [*solution(row), row["label"]],
        "This is TRL's unpaired preference type, as `KTOTrainer` takes it.",
    ),
    Shape.VALUES: ExampleLayout(
        _texts("prompt", "completion") | {"value": pa.float64()},
        lambda row: [*solution(row), row["value"]],
        "TRL has no trainer for values. Fit a scalar head on `prompt + completion` to `value`.",
    ),
    Shape.PROMPTS: ExampleLayout(
        _texts("prompt", "solution"),
        lambda row: [prompt(row), row["answers"][0]],
        "Give the splits to TRL's `GRPOTrainer`. Your reward function gets the gold as `solution`.",
    ),
}

_FACTORY_USAGE = (
    "In LLaMA-Factory set `dataset_dir` to this folder, `dataset: train`, `template: empty` (the "
    "prompts are complete; it adds no end-of-text token) and `stage: {}`. A validation split is "
    "`eval_dataset: validation`. It cuts examples at `cutoff_len`, 2048 by default."
)
_FACTORY = {
    Shape.SOLUTIONS: ExampleLayout(
        _texts("instruction", "input", "output"),
        lambda row: _alpaca(solution(row)),
        _FACTORY_USAGE.format("sft"),
    ),
    Shape.PAIRS: ExampleLayout(
        _texts("instruction", "input", "chosen", "rejected"),
        lambda row: _alpaca(pair(row)),
        _FACTORY_USAGE.format("rm"),
    ),
    Shape.OUTCOME_LABELS: ExampleLayout(
        _texts("instruction", "input", "output") | {"kto_tag": pa.bool_()},
        lambda row: [*_alpaca(solution(row)), row["label"]],
        _FACTORY_USAGE.format("kto"),
    ),
}

_OPENRLHF_NOTES = (
    " A validation split is `--eval.dataset validation.jsonl`. It reads only 1,000,000 rows unless "
    "you raise `--data.max_samples`."
)
_OPENRLHF = {
    Shape.SOLUTIONS: ExampleLayout(
        _texts("input", "output"),
        solution,
        "Run `openrlhf.cli.train_sft` with `--data.dataset train.jsonl --data.input_key input "
        "--data.output_key output --data.input_template '{}'`. It cuts examples at "
        "`--data.max_len`, 2048 by default." + _OPENRLHF_NOTES,
    ),
    Shape.PAIRS: ExampleLayout(
        _texts("prompt", "chosen", "rejected"),
        pair,
        "Run `openrlhf.cli.train_rm` with `--data.dataset train.jsonl --data.prompt_key prompt`. "
        "Raise `--data.max_len` from 512: it cuts off the end of a longer pair, which is where the "
        "sides differ. It replaces a step's last newline with a space and the end-of-text token: "
        "do the same when you score with the model." + _OPENRLHF_NOTES,
    ),
    Shape.PROMPTS: ExampleLayout(
        _texts("input", "label"),
        lambda row: [prompt(row), row["answers"][0]],
        "Run `openrlhf.cli.train_ppo_ray` with `--data.prompt_dataset train.jsonl "
        "--data.input_key input --data.label_key label`.",
    ),
}

_VERL_TEMPLATE = (
    " verl always applies a chat template. Set the model's `custom_chat_template` to the text of "
    "`chat_template.jinja`, which leaves the prompts as they are."
)
_VERL = {
    Shape.SOLUTIONS: ExampleLayout(
        {"messages": _MESSAGES},
        lambda row: [_chat(*solution(row))],
        "Run verl's SFT trainer with `data.train_files=train.parquet`. Raise `data.max_length` "
        "from 1024: a longer example stops the run." + _VERL_TEMPLATE,
        _VERBATIM,
    ),
    Shape.PROMPTS: ExampleLayout(
        {
            "data_source": _TEXT,
            "prompt": _MESSAGES,
            "ability": _TEXT,
            "reward_model": pa.struct(_texts("ground_truth", "style")),
            "extra_info": pa.struct({"index": pa.int64(), "answers": pa.list_(_TEXT)}),
        },
        _verl_prompt,
        "Run verl with `data.train_files=train.parquet data.val_files=validation.parquet` and a "
        "`reward.custom_reward_function.path`, whose function gets every accepted gold in "
        "`extra_info`. Raise `data.max_prompt_length` from 512." + _VERL_TEMPLATE,
        _VERBATIM,
    ),
}

_RSTAR = {
    Shape.SOLUTIONS: ExampleLayout(
        _texts("query", "response"),
        lambda row: [question(row), row["text"]],
        "Run rStar-Math's `train/train_SFT.py` with `--data_path train.json`, and a "
        "`--data_length` of at least the number of rows. It puts `query` in the tuned prompt of "
        "the `rstar` format, whatever format the solutions are in, and cuts examples at "
        "`--model_max_length`, 2048 by default.",
    ),
    Shape.PAIRS: ExampleLayout(
        _texts("prompt", "pos", "neg") | {"pos_count": pa.int64(), "neg_count": pa.int64()},
        lambda row: [*pair(row), row["pos_count"], row["neg_count"]],
        "Run rStar-Math's `train/train_RM.py` with `--pair_json_path train.json "
        "--test_pair_json_path validation.json`; without the second it holds out rows of problems "
        "that it trains on. It cuts pairs at `--max_length`, and weighs each by "
        "`1 / (pos_count * neg_count)`: the sides that were set against each other at its node.",
    ),
}

TRAINERS = {
    "trl": Trainer("parquet", _TRL),
    "llama-factory": Trainer("jsonl", _FACTORY),
    "openrlhf": Trainer("jsonl", _OPENRLHF),
    "verl": Trainer("parquet", _VERL),
    "rstar": Trainer("json", _RSTAR),
}
FORMATS = (*TRAINERS, *PLAIN)


_LIMITS: dict[tuple[str, Shape | None], tuple[str, int] | None] = {
    ("trl", None): ("max_length", 1024),
    ("trl", Shape.VALUES): None,
    ("trl", Shape.PROMPTS): None,
    ("llama-factory", None): ("cutoff_len", 2048),
    ("openrlhf", None): ("--data.max_len", 2048),
    ("openrlhf", Shape.PAIRS): ("--data.max_len", 512),
    ("openrlhf", Shape.PROMPTS): None,
    ("verl", None): ("data.max_length", 1024),
    ("verl", Shape.PROMPTS): ("data.max_prompt_length", 512),
    ("rstar", Shape.SOLUTIONS): ("--model_max_length", 2048),
}


def default_limit(format: str, shape: Shape) -> tuple[str, int] | None:
    """The trainer's setting for the most tokens in such a row, and its default, if it is known."""
    return _LIMITS.get((format, shape), _LIMITS.get((format, None)))


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise UsageError(
            f"There is no format {format}.{nearest(format, FORMATS)} Use {', '.join(FORMATS)}."
        )


def companions(format: str, layout: ExampleLayout, splits: Collection[str]) -> dict[str, str]:
    """The text of each further file that a trainer needs, by its name."""
    if format != "llama-factory":
        return dict(layout.files)
    roles = {
        "instruction": "prompt",
        "input": "query",
        "output": "response",
        "conversations": "messages",
    }
    entry = {
        "formatting": "sharegpt" if "conversations" in layout.columns else "alpaca",
        "ranking": "chosen" in layout.columns,
        "columns": {roles.get(name, name): name for name in layout.columns},
    }
    info = {split: {"file_name": f"{split}.jsonl", **entry} for split in splits}
    return {"dataset_info.json": json.dumps(info, indent=2) + "\n"}
