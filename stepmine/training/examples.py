"""An export's rows as tokens."""

import logging
from itertools import accumulate
from pathlib import Path
from typing import Any

import datasets
from jinja2 import TemplateError

from stepmine.curation import loss_mask
from stepmine.schemas.errors import UsageError
from stepmine.schemas.train_specs import RECIPES
from stepmine.training.request import TrainRequest

log = logging.getLogger(__name__)

_COLUMNS = {
    "policy": ("prompt", "completion"),
    "ppm": ("prompt", "chosen", "rejected"),
    "prm": ("prompt", "completions", "labels"),
    "orm": ("prompt", "completion", "label"),
    "q": ("prompt", "completion", "value"),
}


def read_splits(data: Path, objective: str, cache: Path) -> Any:
    files = {name: str(data / f"{name}.parquet") for name in ("train", "validation")}
    found = {
        name: datasets.Dataset.from_parquet(file, cache_dir=str(cache))
        for name, file in files.items()
        if Path(file).is_file()
    }
    columns: tuple[str, ...] = _COLUMNS[objective]
    if objective == "policy" and "train" in found and "messages" in found["train"].column_names:
        columns = ("messages",)
    if "train" not in found or not {*columns, "problem_id"} <= {*found["train"].column_names}:
        raise UsageError(
            f"{data} must hold train.parquet with {', '.join(columns)} and problem_id. Make "
            f"it with `stepmine export {RECIPES.get(objective, 'sft')} --format trl`."
        )
    return datasets.DatasetDict(found)


def tokenized(request: TrainRequest, tokenizer: Any, max_length: int) -> tuple[Any, dict[str, int]]:
    """The splits, and how many examples of each were dropped as too long.

    None is truncated: a solution would lose its answer, and a pair the steps that differ.
    """
    splits = read_splits(request.data, request.objective, request.work / "cache")
    if encode := {"policy": _solution, "ppm": _pair}.get(request.objective):
        splits = splits.map(encode, fn_kwargs={"tokenizer": tokenizer})
    else:
        splits = splits.map(
            _labelled,
            batched=True,
            fn_kwargs={"tokenizer": tokenizer, "objective": request.objective},
            remove_columns=splits["train"].column_names,
        )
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
    if "messages" in row or "output_spans" in row:
        return _masked(row, tokenizer)
    prompt = tokenizer.encode(row["prompt"], verbose=False)
    whole = tokenizer.encode(row["prompt"] + row["completion"], verbose=False)
    if whole[: len(prompt)] != prompt:
        whole = prompt + tokenizer.encode(row["completion"], add_special_tokens=False)
    whole.append(tokenizer.eos_token_id)
    labels = [-100] * len(prompt) + whole[len(prompt) :]
    return {"input_ids": whole, "labels": labels, "length": len(whole)}


def _masked(row: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    try:
        tokens = loss_mask.tokenize(row, tokenizer)
    except (TemplateError, TypeError, ValueError) as error:  # A template is a program.
        raise UsageError(
            f"{tokenizer.name_or_path} cannot be trained on an example of {row['problem_id']}. "
            f"{error} Start from a model whose chat template shows all that was searched."
        ) from None
    return tokens | {"length": len(tokens["input_ids"])}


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


def _labelled(rows: dict[str, list[Any]], tokenizer: Any, objective: str) -> dict[str, list[Any]]:
    """Texts with a target at the last token of each labelled step, where a scorer will read.

    One text serves all steps of a solution. A step gets a text of its own only if the tokenizer
    would merge its end with the next step's start, which does not happen when it is scored.
    """
    examples: list[dict[str, Any]] = []
    for values in zip(*rows.values(), strict=True):
        row = dict(zip(rows, values, strict=True))
        if objective == "prm":
            steps, targets = row["completions"], row["labels"]
        else:
            steps, targets = [row["completion"]], [row["label" if objective == "orm" else "value"]]
        if not steps or len(steps) != len(targets):
            raise UsageError(f"An example of {row['problem_id']} lacks a step or a label.")
        texts = [row["prompt"] + text for text in accumulate(steps)]
        beginnings = tokenizer(texts, verbose=False)["input_ids"]
        passes: list[dict[str, Any]] = []
        for ids, target in reversed(list(zip(beginnings, targets, strict=True))):
            if target is None:  # Context for later steps, and labelled elsewhere.
                continue
            if not passes or passes[0]["input_ids"][: len(ids)] != ids:
                passes.append({"input_ids": ids, "positions": [], "targets": []})
                own = passes[-1]
            else:
                own = passes[0]
            own["positions"].append(len(ids) - 1)
            own["targets"].append(float(target))
        examples += (
            each | {"length": len(each["input_ids"]), "problem_id": row["problem_id"]}
            for each in passes
        )
    names = ("input_ids", "positions", "targets", "length", "problem_id")
    return {name: [example[name] for example in examples] for name in names}
