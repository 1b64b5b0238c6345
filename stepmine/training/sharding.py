"""Full training on several processes, by FSDP2.

Each process holds a share of the weights, the gradients and the optimiser's state.
"""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from accelerate import DistributedType, FullyShardedDataParallelPlugin, init_empty_weights
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

from stepmine.schemas.errors import UsageError

CHECKPOINT = "pytorch_model_fsdp_0"
"""The folder that only a sharded checkpoint has."""

_FIXED = {
    "version": 2,
    "state_dict_type": "SHARDED_STATE_DICT",  # Each process writes its own share of a checkpoint.
    "cpu_ram_efficient_loading": True,  # The first process sends the others their shares.
}


def sharded(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A trainer's settings, with those that shard it."""
    own, accelerator = (settings.get(key) or {} for key in ("fsdp_config", "accelerator_config"))
    if not (isinstance(own, dict) and isinstance(accelerator, dict)):
        raise UsageError(
            "Give fsdp_config and accelerator_config as keys and values, not as files."
        )
    own = {key.removeprefix("fsdp_"): value for key, value in own.items()}
    if fixed := [key for key, value in _FIXED.items() if own.get(key, value) != value]:
        raise UsageError(f"trainer_args.fsdp_config.{fixed[0]} must be {_FIXED[fixed[0]]}.")
    # FSDP has its own way to checkpoint activations, and refuses the trainer's beside it.
    checkpointing = {"activation_checkpointing": settings["activation_checkpointing"]}
    # Or each process would hold all the gradients while it accumulates them.
    syncing = {"gradient_accumulation_kwargs": {"sync_each_batch": True}}
    return {
        **settings,
        "fsdp": True,
        "fsdp_config": checkpointing | own | _FIXED,
        "activation_checkpointing": False,
        "accelerator_config": syncing | accelerator,
    }


def shard_on_cpus_too(trainer: Any) -> None:
    """accelerate shards only on accelerators, though torch can on CPUs. Call it before training."""
    state = trainer.accelerator.state
    if state.distributed_type is DistributedType.MULTI_CPU:
        state.fsdp_plugin = FullyShardedDataParallelPlugin(**trainer.args.fsdp_plugin_args)
        if state.mixed_precision != "no":
            state.fsdp_plugin.set_mixed_precision(state.mixed_precision)
        state.distributed_type, trainer.is_fsdp_enabled = DistributedType.FSDP, True


def gathered(model: Any, kind: type[Any]) -> Any | None:
    """A plain model of the class `kind`, on the CPU. All processes call it; the first gets it."""
    options = StateDictOptions(full_state_dict=True, cpu_offload=True)
    weights = get_model_state_dict(model, options=options)
    if torch.distributed.get_rank():
        return None
    with init_empty_weights():
        whole = kind(copy.deepcopy(model.config))
    whole.load_state_dict(weights, assign=True)
    whole.tie_weights()
    if whole.can_generate():
        whole.generation_config = model.generation_config
    return whole
