"""Using all cores of one machine: several processes, each with a local pipeline of its own.

Beam's own multi-process mode hangs when a worker dies, and listens on every interface.
"""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

from stepmine import subprocesses
from stepmine.models.gpus import VISIBLE, gpu_groups
from stepmine.pipelines.graph import pipeline_options, run_pipeline
from stepmine.pipelines.work_order import WorkOrder
from stepmine.pipelines.worker import close_worker
from stepmine.sandbox import available_cores

log = logging.getLogger(__name__)


def run_processes(order: WorkOrder, shards: Sequence[int], flags: Sequence[str]) -> None:
    """Share the shards out evenly. Each is a random sample, so the shares take about as long."""
    environments = _environments(order)
    count = min(len(environments), len(shards))
    sandbox = order.toolset.sandbox
    if sandbox and sandbox.workers is None:
        sandbox = sandbox.model_copy(update={"workers": max(1, available_cores() // count)})
    order = replace(order, toolset=replace(order.toolset, sandbox=sandbox))
    with ExitStack() as stack:
        children = []
        for index in range(count):
            share, commit = list(shards[index::count]), partial(close_worker, order)
            child = subprocesses.start(
                f"{__name__}:_work",
                *(order, share, flags),
                on_abort=commit,
                environment=environments[index],
            )
            children.append(stack.enter_context(child))
        for each in children:  # One worker's failure must not abort the others.
            each.process.wait()
        for each in children:
            each.result("worker")


def _environments(order: WorkOrder) -> list[dict[str, str]]:
    """For each worker, what tells it which GPUs are its own."""
    wanted, models = order.spec.processes, order.toolset.models
    if wanted == 1 or not (groups := gpu_groups(models)):
        return [{}] * wanted
    if wanted > len(groups) and any(model.backend == "vllm" for model in models):
        log.warning(
            "run.processes is %d, but a vLLM engine takes whole GPUs, and there are enough for %d.",
            *(wanted, len(groups)),
        )
        wanted = len(groups)
    return [{VISIBLE: group} for group in islice(cycle(groups), wanted)]


def _work(order: WorkOrder, shards: Sequence[int], flags: Sequence[str]) -> None:
    logging.basicConfig(format="%(message)r", force=True)
    run_pipeline(order, shards, pipeline_options(flags))
    close_worker(order)
