"""Fine-tuning a policy or a reward model. This runs in the trainer's own process."""

import json
import os
import sys
import zipfile
from dataclasses import asdict
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
import trl

from stepmine.models.calibration import CONFIG_KEY, NATURAL_SCALE, Calibration
from stepmine.models.gpus import VISIBLE, visible_gpus
from stepmine.models.hub import summary
from stepmine.schemas.errors import StepmineError, UsageError
from stepmine.store.models import RECORD, read_record
from stepmine.training import sharding
from stepmine.training.examples import tokenized
from stepmine.training.hardware import bytes_per_gpu, is_sharded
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
    splits, too_long = tokenized(request)
    arguments = _arguments(request)
    checkpoint = _last_checkpoint(request.work, bool(arguments.fsdp))
    model, tokenizer = prepare(request, _dtype(request, arguments))
    kind = type(model)  # Sharding changes it.
    _check_free_memory(request, model, arguments)
    trainers = {"policy": trl.SFTTrainer, "ppm": trl.RewardTrainer}
    trainer = trainers.get(request.objective, partial(PointwiseTrainer, request.objective))(
        model=model,
        args=arguments,
        train_dataset=splits["train"],
        eval_dataset=splits.get("validation"),
        processing_class=tokenizer,
    )
    if arguments.fsdp:
        sharding.shard_on_cpus_too(trainer)
    try:
        trainer.train(resume_from_checkpoint=checkpoint)
    except torch.OutOfMemoryError as error:
        raise StepmineError(
            f"{summary(error)} Lower device_batch_size or max_length, use more GPUs, or set "
            "lora_rank."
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
    if whole := _whole_model(trainer, request, kind):
        # These are the very weights that a forward pass in mixed precision has used.
        whole.to(torch.bfloat16 if arguments.bf16 else whole.dtype).save_pretrained(request.model)
        tokenizer.save_pretrained(request.model)
        (request.model / RECORD).write_text(json.dumps(request.record | figures, indent=1) + "\n")
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _dtype(request: TrainRequest, arguments: Any) -> str:
    """Updates of 7e-6 round to nothing in 16 bits. A base that LoRA freezes needs no more."""
    is_frozen = request.spec.lora_rank and torch.cuda.is_available()
    # The other processes get their weights from the first, so they can spare the host's memory.
    is_replaced = arguments.fsdp and arguments.bf16 and arguments.process_index
    return "auto" if is_frozen or is_replaced else "float32"


def _check_free_memory(request: TrainRequest, model: Any, arguments: Any) -> None:
    if arguments.device.type != "cuda":
        return
    needed = bytes_per_gpu(request.spec, model.num_parameters(), arguments.world_size)
    free, total = torch.cuda.mem_get_info(arguments.device)
    if free < needed:
        raise StepmineError(
            f"GPU {visible_gpus()[arguments.device.index or 0]} has {free / 1e9:.0f} of its "
            f"{total / 1e9:.0f} GB free, and training needs {needed / 1e9:.0f}. Stop what uses it, "
            f"such as a server, or leave it out of ${VISIBLE}."
        )


def _arguments(request: TrainRequest) -> Any:
    spec, on_gpu = request.spec, torch.cuda.is_available()
    processes = int(os.environ.get("WORLD_SIZE", 1))
    share = spec.batch_size // processes
    at_once = max(size for size in range(1, spec.device_batch_size + 1) if share % size == 0)
    settings: dict[str, Any] = {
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
    settings |= spec.trainer_args
    if is_sharded(spec, processes):
        settings = sharding.sharded(settings)
    try:
        if request.objective not in ("policy", "ppm"):
            return transformers.TrainingArguments(**{"remove_unused_columns": False} | settings)
        settings.setdefault("max_length", None)  # The long examples have been dropped already.
        if request.kind == "policy":
            return trl.SFTConfig(**settings)
        return trl.RewardConfig(**{"center_rewards_coefficient": _CENTRING} | settings)
    except (TypeError, ValueError) as error:
        raise UsageError(f"TRL does not accept trainer_args: {summary(error)}") from None


def _last_checkpoint(work: Path, shards: bool) -> str | None:
    """The newest complete checkpoint. Its state file is written last, so that must parse."""
    for folder in sorted(work.glob("checkpoint-*"), key=lambda path: -int(path.name[11:])):
        if read_record(folder, "trainer_state.json"):
            if (folder / sharding.CHECKPOINT).is_dir() != shards:
                raise UsageError(
                    f"{folder} was made by {'one process' if shards else 'several processes'}. "
                    f"Set processes as it was to resume, or delete {work} to start anew."
                )
            # Only another rank's random state can be later. The trainer can go on without it.
            for torn in filterfalse(zipfile.is_zipfile, list(folder.glob("rng_state_*.pth"))):
                torn.unlink(missing_ok=True)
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
    margins = (logits[:, 0] - logits[:, 1]).tolist()
    found = pair_accuracy(pairs["problem_id"], margins, list(pairs["gap"]))
    scale = max(NATURAL_SCALE, logits.square().mean().sqrt().item())
    return Calibration(scale, 0.0, closing, found.beats_chance), asdict(found)


def _whole_model(trainer: Any, request: TrainRequest, kind: type[Any]) -> Any | None:
    """A plain model, which vLLM serves as it is. None in every process but the first."""
    if trainer.args.fsdp:
        return sharding.gathered(trainer.model, kind)
    if not trainer.is_world_process_zero():
        return None
    return trainer.model.merge_and_unload() if request.spec.lora_rank else trainer.model
