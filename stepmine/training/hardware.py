"""Whether a training suits this machine. This is found out before any GPU time is spent."""

import math

from stepmine.models import hub
from stepmine.models.gpus import gpu_bytes, visible_gpus
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import ModelSpec
from stepmine.schemas.train_specs import TrainSpec

_FULL_BYTES = 16
"""For each parameter, in float32: its value, its gradient, and Adam's two moments."""
_ADAMS = ("adamw_torch", "adamw_torch_fused")
_LEAN_BYTES = 8
"""With another optimiser, of whose state nothing is assumed."""
_FROZEN_BYTES = 2
_USABLE = 0.85
"""The share of a GPU that these may take. Activations and gathered layers need the rest."""


def process_count(spec: TrainSpec) -> int:
    return spec.processes or len(visible_gpus()) or 1


def is_sharded(spec: TrainSpec, processes: int) -> bool:
    """Under LoRA each process holds the whole model, which is frozen and in 16 bits."""
    return processes > 1 and not spec.lora_rank


def check_hardware(spec: TrainSpec, base: ModelSpec) -> None:
    """Raises UsageError if the training cannot start here, or its state cannot fit the GPUs."""
    processes, gpus = process_count(spec), len(visible_gpus())
    if "deepspeed" in spec.trainer_args:
        raise UsageError(
            "DeepSpeed is not supported. Leave trainer_args.deepspeed out: full training on "
            "several GPUs is sharded by FSDP."
        )
    if spec.trainer_args.get("fsdp") and not is_sharded(spec, processes):
        raise UsageError("FSDP is for full training on several processes, and not for LoRA.")
    if spec.batch_size % processes:
        raise UsageError(
            f"batch_size is {spec.batch_size}, and must be a multiple of the {processes} "
            "processes. Change it, or set processes."
        )
    if gpus and processes > gpus:
        raise UsageError(f"processes is {processes}, but only {gpus} GPUs are visible.")
    if not gpus:
        return
    parameters, capacity = count_parameters(base), min(gpu_bytes()[:processes])
    if (needed := bytes_per_gpu(spec, parameters, processes)) > _USABLE * capacity:
        enough = math.ceil(needed * processes / (_USABLE * capacity))
        remedy = f"Use {enough} or more such GPUs, or set lora_rank."
        raise UsageError(
            f"{base.model} has {parameters / 1e9:.1f} billion parameters. Training it on "
            f"{processes} GPU{'s' * (processes > 1)} takes {needed / 1e9:.0f} GB of each, before "
            f"activations, and a GPU here has {capacity / 1e9:.0f} GB. "
            + ("Choose a smaller model, or larger GPUs." if spec.lora_rank else remedy)
        )


def bytes_per_gpu(spec: TrainSpec, parameters: int, processes: int) -> float:
    """What weights, gradients and the optimiser take."""
    if spec.lora_rank:
        return _FROZEN_BYTES * parameters
    sharding = spec.trainer_args.get("fsdp_config")
    if isinstance(sharding, dict) and sharding.get("cpu_offload"):
        return 0
    is_adam = str(spec.trainer_args.get("optim", "adamw_torch")) in _ADAMS
    return (_FULL_BYTES if is_adam else _LEAN_BYTES) * parameters / processes


def count_parameters(base: ModelSpec) -> int:
    """From its configuration alone."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    try:
        config = AutoConfig.from_pretrained(base.model, trust_remote_code=False)
        with torch.device("meta"):
            return int(AutoModelForCausalLM.from_config(config).num_parameters())
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot train {base.model}: {hub.summary(error)}") from error
