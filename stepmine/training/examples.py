"""An export's rows as tokens."""

import json
import logging
import shutil
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from jinja2 import TemplateError

from stepmine.curation import loss_mask
from stepmine.models import hub
from stepmine.sandbox import available_cores
from stepmine.schemas.errors import UsageError
from stepmine.schemas.train_specs import RECIPES
from stepmine.store.models import read_record
from stepmine.store.workspace import json_crc32
from stepmine.training.request import TrainRequest
from stepmine.training.vocabulary import extended_tokenizer

log = logging.getLogger(__name__)

Columns = dict[str, list[Any]]

_ROWS_A_PROCESS = 5000
_TOO_LONG = "too_long.json"
"""Written last, so that it marks the tokens as whole."""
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


def tokenized(request: TrainRequest) -> tuple[Any, dict[str, int]]:
    """The splits, and how many examples of each were dropped as too long."""
    tokenize(request)
    folder = _folder(request)
    return datasets.load_from_disk(folder), read_record(folder, _TOO_LONG)


def tokenize(request: TrainRequest) -> None:
    """Store the examples as tokens, with all cores, unless that has been done."""
    if read_record(folder := _folder(request), _TOO_LONG):
        return
    datasets.disable_progress_bars()
    cache = request.work / "cache"
    for earlier in (cache, *request.work.glob("tokens-*")):
        shutil.rmtree(earlier, ignore_errors=True)
    splits, too_long = _fitting(_encoded(request, cache), _max_length(request))
    datasets.DatasetDict(splits).save_to_disk(folder)
    (folder / _TOO_LONG).write_text(json.dumps(too_long))
    shutil.rmtree(cache, ignore_errors=True)


def _folder(request: TrainRequest) -> Path:
    facts = [request.record["base"], request.record["data"], request.objective]
    return request.work / f"tokens-{json_crc32([*facts, request.spec.max_length]):08x}"


def _max_length(request: TrainRequest) -> int:
    context = hub.read_config(request.base)[0].get("max_position_embeddings")
    return min(request.spec.max_length, context or request.spec.max_length)


def _encoded(request: TrainRequest, cache: Path) -> Any:
    splits = read_splits(request.data, request.objective, cache)
    encode = {"policy": _solutions, "ppm": _pairs}.get(request.objective)
    encode = encode or partial(_labelled, objective=request.objective)
    tokenizer, _ = extended_tokenizer(request)
    encoded = {}
    for name, rows in splits.items():
        processes = min(available_cores(), len(rows) // _ROWS_A_PROCESS)
        encoded[name] = rows.map(
            encode,
            batched=True,
            fn_kwargs={"tokenizer": tokenizer},
            remove_columns=rows.column_names,
            num_proc=processes if processes > 1 else None,
            new_fingerprint=name,  # The cache is new, so nothing need be hashed.
        )
    return encoded


def _fitting(splits: Any, max_length: int) -> tuple[dict[str, Any], dict[str, int]]:
    """None is truncated: a solution would lose its answer, and a pair the steps that differ."""
    fitting = {
        name: rows.select(np.flatnonzero(rows.data["length"].to_numpy() <= max_length))
        for name, rows in splits.items()
        if len(rows)
    }
    if "train" not in fitting:
        raise UsageError("The data has no example to train on.")
    too_long = {name: len(splits[name]) - len(fitting[name]) for name in fitting}
    if too_long["train"]:
        message = (
            f"{too_long['train']:,} of {len(splits['train']):,} training examples are over "
            f"{max_length:,} tokens (max_length, or the model's context)"
        )
        if not len(fitting["train"]):
            raise UsageError(f"{message}. The longest has {max(splits['train']['length']):,}.")
        log.warning("%s, and are left out.", message)
    return {name: rows for name, rows in fitting.items() if len(rows)}, too_long


def _solutions(rows: Columns, tokenizer: Any) -> Columns:
    each = (dict(zip(rows, values, strict=True)) for values in zip(*rows.values(), strict=True))
    examples = [_solution(row, tokenizer) for row in each]
    return {name: [example[name] for example in examples] for name in examples[0]}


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


def _pairs(rows: Columns, tokenizer: Any) -> Columns:
    def encode(side: str) -> list[list[int]]:
        texts = [
            a + b + tokenizer.eos_token for a, b in zip(rows["prompt"], rows[side], strict=True)
        ]
        return list(tokenizer(texts, verbose=False, return_attention_mask=False)["input_ids"])

    chosen, rejected = encode("chosen"), encode("rejected")
    return {
        "problem_id": rows["problem_id"],
        "chosen_ids": chosen,
        "rejected_ids": rejected,
        "length": list(map(max, map(len, chosen), map(len, rejected))),
        "gap": [len(a) - len(b) for a, b in zip(rows["chosen"], rows["rejected"], strict=True)],
    }


def _labelled(rows: Columns, tokenizer: Any, objective: str) -> Columns:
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
