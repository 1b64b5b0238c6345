"""Fine-tuning a policy or a reward model. This runs in the trainer's own process."""

import json
import math
import os
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
import trl

from stepmine.models.calibration import CONFIG_KEY, NATURAL_SCALE, Calibration
from stepmine.models.hub import summary
from stepmine.schemas.errors import StepmineError, UsageError
from stepmine.store.models import RECORD, read_record
from stepmine.training.examples import tokenized
from stepmine.training.metrics import pair_accuracy, require_finite
from stepmine.training.pointwise import PointwiseTrainer
from stepmine.training.request import TrainRequest
from stepmine.training.weights import prepare

_CENTRING = 0.01
"""Keeps logits centred on 0, which the pairwise loss does not. Search adds scores to rewards."""


def fit(request: TrainRequest) -> None:
    """Train, from the last whole checkpoint if there is one, and save the model with its record."""
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    transformers.set_seed(request.spec.seed)
    arguments = _arguments(request)
    model, tokenizer = prepare(request)
    context = getattr(model.config, "max_position_embeddings", None) or math.inf
    with arguments.main_process_first():
        splits, too_long = tokenized(request, tokenizer, int(min(request.spec.max_length, context)))
    trainers = {"policy": trl.SFTTrainer, "ppm": trl.RewardTrainer}
    trainer = trainers.get(request.objective, partial(PointwiseTrainer, request.objective))(
        model=model,
        args=arguments,
        train_dataset=splits["train"],
        eval_dataset=splits.get("validation"),
        processing_class=tokenizer,
    )
    try:
        trainer.train(resume_from_checkpoint=_last_checkpoint(request.work))
    except torch.OutOfMemoryError as error:
        raise StepmineError(
            f"{summary(error)} Lower device_batch_size, or set lora_rank."
        ) from None
    figures = {
        "examples": {name: len(rows) for name, rows in splits.items()},
        "too_long": too_long,
        "steps": trainer.state.global_step,
        "validation": {},
    }
    if request.kind == "reward":
        calibration, figures["validation"] = (
            _validate_pairs(trainer, splits, tokenizer.eos_token)
            if request.objective == "ppm"
            else trainer.validate()
        )
        setattr(model.config, CONFIG_KEY, asdict(calibration))
    elif "validation" in splits:
        figures["validation"] = {"loss": trainer.evaluate()["eval_loss"]}
    _save(trainer, request, figures)


def _arguments(request: TrainRequest) -> Any:
    spec, on_gpu = request.spec, torch.cuda.is_available()
    processes = int(os.environ.get("WORLD_SIZE", 1))
    if spec.batch_size % processes:
        raise UsageError(f"batch_size must be a multiple of the {processes} processes.")
    share = spec.batch_size // processes
    at_once = max(size for size in range(1, spec.device_batch_size + 1) if share % size == 0)
    settings = {
        "output_dir": str(request.work),
        "num_train_epochs": spec.epochs,
        "per_device_train_batch_size": at_once,
        "per_device_eval_batch_size": at_once,
        "gradient_accumulation_steps": share // at_once,
        "learning_rate": spec.learning_rate,
        "seed": spec.seed,
        "save_steps": spec.save_steps,
        "save_total_limit": 2,
        "use_cpu": not on_gpu,
        "bf16": on_gpu and torch.cuda.is_bf16_supported(),
        "activation_checkpointing": on_gpu,
        "logging_steps": 0.1,
        "disable_tqdm": not sys.stderr.isatty(),
        "report_to": "none",
    }
    try:
        if request.objective not in ("policy", "ppm"):
            settings["remove_unused_columns"] = False
            return transformers.TrainingArguments(**settings | spec.trainer_args)
        settings["max_length"] = None  # `tokenized` has already dropped the long examples.
        if request.kind == "policy":
            return trl.SFTConfig(**settings | spec.trainer_args)
        settings["center_rewards_coefficient"] = _CENTRING
        return trl.RewardConfig(**settings | spec.trainer_args)
    except (TypeError, ValueError) as error:
        raise UsageError(f"TRL does not accept trainer_args: {summary(error)}") from None


def _last_checkpoint(work: Path) -> str | None:
    """The newest complete checkpoint. Its state file is written last, so that must parse."""
    for folder in sorted(work.glob("checkpoint-*"), key=lambda path: -int(path.name[11:])):
        if read_record(folder, "trainer_state.json"):
            return str(folder)
    return None


@torch.no_grad()
def _validate_pairs(trainer: Any, splits: dict[str, Any], closing: str) -> tuple[Calibration, Any]:
    """Score the held-out pairs, and choose a scale at which few scores saturate."""
    if "validation" not in splits:
        return Calibration(NATURAL_SCALE, closing_token=closing), {}
    pairs, batches = splits["validation"], []
    trainer.model.eval()
    for batch in trainer.get_eval_dataloader():
        logits = trainer.model(batch["input_ids"], batch["attention_mask"]).logits
        sides = torch.cat(logits.float().chunk(2), dim=1)  # The chosen come first in a batch.
        batches.append(trainer.accelerator.gather_for_metrics(sides).cpu())
    logits = torch.cat(batches)
    require_finite(logits)
    gaps = [len(pair["chosen"]) - len(pair["rejected"]) for pair in pairs]
    found = pair_accuracy(pairs["problem_id"], (logits[:, 0] - logits[:, 1]).tolist(), gaps)
    scale = max(NATURAL_SCALE, logits.square().mean().sqrt().item())
    return Calibration(scale, 0.0, closing, found.beats_chance), asdict(found)


def _save(trainer: Any, request: TrainRequest, figures: dict[str, Any]) -> None:
    if request.spec.lora_rank:  # Save a plain model, which vLLM serves as it is.
        if trainer.is_world_process_zero():
            trainer.model.merge_and_unload().save_pretrained(request.model)
            trainer.processing_class.save_pretrained(request.model)
    else:
        trainer.save_model(str(request.model))  # It gathers weights that FSDP has sharded.
    if trainer.is_world_process_zero():
        (request.model / "training_args.bin").unlink(missing_ok=True)  # The record replaces it.
        (request.model / RECORD).write_text(json.dumps(request.record | figures, indent=1) + "\n")
