"""The GPUs that this process may use, and how engines share them out."""

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec

from stepmine.models import hub
from stepmine.schemas.errors import UsageError
from stepmine.schemas.model_specs import ModelSpec

VISIBLE = "CUDA_VISIBLE_DEVICES"
_PARALLEL = ("tensor_parallel_size", "pipeline_parallel_size", "data_parallel_size")


def visible_gpus() -> list[str]:
    """Each as $CUDA_VISIBLE_DEVICES would name it: by the user's own number or UUID."""
    count = _count()
    if VISIBLE in os.environ:
        return [name.strip() for name in os.environ[VISIBLE].split(",")][:count]
    return list(map(str, range(count)))


def gpu_bytes() -> list[int]:
    """The memory of each."""
    import torch

    return [torch.cuda.get_device_properties(index).total_memory for index in range(_count())]


def gpu_groups(models: Sequence[ModelSpec]) -> list[str]:
    """A value of $CUDA_VISIBLE_DEVICES for each worker that can have GPUs of its own.

    A worker's models share its group. Empty if none of them leaves the choice of a GPU to us.
    """
    own = [m for m in models if m.backend == "vllm" or (m.backend, m.device) == ("torch", "auto")]
    is_placed = any(m.backend == "torch" and m.device.startswith("cuda:") for m in models)
    if is_placed or not own or not (gpus := visible_gpus()):
        return []
    size = max(map(_gpus_needed, own))
    if size > len(gpus):
        raise UsageError(
            f"An engine needs {size} GPUs by its engine_args, and this process may use {len(gpus)}."
        )
    return [",".join(gpus[at : at + size]) for at in range(0, len(gpus) - size + 1, size)]


def gpus_in_use(models: Sequence[ModelSpec], processes: int) -> int:
    """Those of the workers' own engines; or else one for each URL of the first model."""
    if groups := gpu_groups(models)[:processes]:
        return sum(len(group.split(",")) for group in groups)
    return max([1, *(len(model.url) for model in models[:1])])


def _gpus_needed(spec: ModelSpec) -> int:
    sizes = (spec.engine_args.get(key, 1) for key in _PARALLEL if spec.backend == "vllm")
    return math.prod(size for size in sizes if isinstance(size, int) and size > 0)


def _count() -> int:
    if find_spec("torch") is None:
        return 0
    hub.shorten_spinning()
    import torch

    return torch.cuda.device_count()  # This takes no GPU memory.
