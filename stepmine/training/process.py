"""Running a trainer in a process of its own, which frees all its GPU memory when it ends."""

import os
import signal
from importlib.util import find_spec
from typing import Any

from stepmine import subprocesses
from stepmine.models.gpus import VISIBLE, visible_gpus
from stepmine.schemas.errors import UsageError
from stepmine.schemas.train_specs import TrainSpec

_REMEDY = "Run the same command again to resume from the last checkpoint."
_TORCHRUN = (
    *("torch.distributed.run", "--rdzv-backend=c10d"),
    *("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
)


def call(function: str, *arguments: Any, processes: int | None = None) -> Any:
    """Call `module:name`, and return its result or raise its StepmineError.

    With `processes`, that many run it together, on the first GPUs that this process may use.
    """
    launcher = [] if (processes or 1) == 1 else [*_TORCHRUN, f"--nproc-per-node={processes}"]
    gpus = visible_gpus()[:processes] if processes else []
    environment = {VISIBLE: ",".join(gpus)} if gpus else {}
    started = subprocesses.start(function, *arguments, launcher=launcher, environment=environment)
    with started as child:
        try:
            return child.result("training", _REMEDY)
        finally:
            # After an error or Ctrl-C: a launcher is slow to stop.
            if child.process.poll() is None:
                os.killpg(child.process.pid, signal.SIGKILL)


def require_trainer(spec: TrainSpec) -> None:
    for package in ("torch", "trl", *(["peft"] if spec.lora_rank else [])):
        if find_spec(package) is None:
            raise UsageError(f"Training needs {package}. Run `pip install 'stepmine[train]'`.")
