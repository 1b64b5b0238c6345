"""Running a trainer in a process of its own, which frees all its GPU memory when it ends."""

import os
import signal
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from stepmine import subprocesses
from stepmine.schemas.errors import UsageError
from stepmine.schemas.train_specs import TrainSpec

_REMEDY = "Run the same command again to resume from the last checkpoint."


def call(function: str, *arguments: Any, launcher: Sequence[str] = ()) -> Any:
    """Call `module:name`, and return its result or raise its StepmineError."""
    with subprocesses.start(function, *arguments, launcher=launcher) as child:
        try:
            return child.result("training", _REMEDY)
        finally:
            if child.process.poll() is None:  # After Ctrl-C: a launcher is slow to stop by itself.
                os.killpg(child.process.pid, signal.SIGKILL)


def require_trainer(spec: TrainSpec) -> None:
    for package in ("torch", "trl", *(["peft"] if spec.lora_rank else [])):
        if find_spec(package) is None:
            raise UsageError(f"Training needs {package}. Run `pip install 'stepmine[train]'`.")


def launcher(spec: TrainSpec) -> list[str]:
    """accelerate, for several processes. Its own config file chooses among DDP, FSDP and others."""
    import torch

    gpus = torch.cuda.device_count()  # This takes no GPU memory.
    processes = spec.processes or gpus
    if processes <= 1 and gpus <= 1:
        return []
    if not gpus:  # accelerate starts processes on CPUs only through MPI.
        local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        return ["torch.distributed.run", f"--nproc-per-node={processes}", *local]
    only_one = ["--gpu_ids=0"] if processes == 1 else []
    return ["accelerate.commands.launch", f"--num_processes={processes}", *only_one]
