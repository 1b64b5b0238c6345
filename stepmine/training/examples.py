"""An export's rows as tokens."""

import logging
from pathlib import Path
from typing import Any

import datasets

from stepmine.schemas.errors import UsageError
from stepmine.training.order import TrainOrder

log = logging.getLogger(__name__)

_COLUMNS = {"policy": ("prompt", "completion"), "reward": ("prompt", "chosen", "rejected")}


def read_splits(data: Path, kind: str, cache: Path) -> Any:
    files = {name: str(data / f"{name}.parquet") for name in ("train", "validation")}
    found = {
        name: datasets.Dataset.from_parquet(file, cache_dir=str(cache))
        for name, file in files.items()
        if Path(file).is_file()
    }
    if "train" not in found or not {*_COLUMNS[kind], "problem_id"} <= {
        *found["train"].column_names
    }:
        raise UsageError(
            f"{data} must hold train.parquet with {', '.join(_COLUMNS[kind])} and problem_id. Make "
            f"it with `stepmine export {'sft' if kind == 'policy' else 'ppm'} --format trl`."
        )
    return datasets.DatasetDict(found)


def tokenized(order: TrainOrder, tokenizer: Any, max_length: int) -> tuple[Any, dict[str, int]]:
    """The splits, and how many examples each has lost for their length.

    A cut solution would lack its answer, and a cut pair the very steps that differ.
    """
    encode = _solution if order.kind == "policy" else _pair
    splits = read_splits(order.data, order.kind, order.work / "cache")
    splits = splits.map(encode, fn_kwargs={"tokenizer": tokenizer})
    fitting = splits.filter(lambda length: length <= max_length, input_columns="length")
    too_long = {name: len(splits[name]) - len(fitting[name]) for name in splits}
    if too_long["train"]:
        message = (
            f"{too_long['train']:,} of {len(splits['train']):,} training examples are over "
            f"{max_length:,} tokens (max_length, or the model's context)"
        )
        if not len(fitting["train"]):
            raise UsageError(f"{message}. The longest has {max(splits['train']['length']):,}.")
        log.warning("%s, and are left out.", message)
    return {name: rows for name, rows in fitting.items() if len(rows)}, too_long


def _solution(row: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    """The search gives the model whole prompts, so no token may span the prompt's end."""
    prompt = tokenizer.encode(row["prompt"], verbose=False)
    whole = tokenizer.encode(row["prompt"] + row["completion"], verbose=False)
    if whole[: len(prompt)] != prompt:
        whole = prompt + tokenizer.encode(row["completion"], add_special_tokens=False)
    whole.append(tokenizer.eos_token_id)
    labels = [-100] * len(prompt) + whole[len(prompt) :]
    return {"input_ids": whole, "labels": labels, "length": len(whole)}


def _pair(row: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    chosen, rejected = (
        tokenizer.encode(row["prompt"] + row[side] + tokenizer.eos_token, verbose=False)
        for side in ("chosen", "rejected")
    )
    return {
        "chosen_ids": chosen,
        "rejected_ids": rejected,
        "length": max(len(chosen), len(rejected)),
    }
