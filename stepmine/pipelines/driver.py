"""Running a launch to its end, while watching it and staying open to Ctrl-C."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress

from stepmine.pipelines.graph import is_local, pipeline_options, run_pipeline
from stepmine.pipelines.heartbeat import HeartbeatSender
from stepmine.pipelines.processes import run_processes
from stepmine.pipelines.work_order import WorkOrder
from stepmine.pipelines.worker import close_worker
from stepmine.schemas.errors import StepmineError, StorageError, UsageError
from stepmine.schemas.job import RunSpec
from stepmine.store.launches import DRIVER, Heartbeat, Launch, total

log = logging.getLogger(__name__)

_GRACE_SECONDS = 20


def check_runner(spec: RunSpec, flags: Sequence[str]) -> None:
    """Refuse bad Beam options before any work."""
    if not is_local(pipeline_options(flags)) and spec.processes > 1:
        raise UsageError("run.processes is for the local runner. Others size their own workers.")


def drive(
    order: WorkOrder,
    launch: Launch,
    shards: int,
    flags: Sequence[str],
    watch: Callable[[Sequence[Heartbeat]], None],
    gauges: Mapping[str, float],
) -> str | None:
    """Run every shard, calling `watch` with all heartbeats. The driver's own has `gauges`.

    Returns why the launch stopped early, if it did. On KeyboardInterrupt, finished trees are
    committed before it is raised again.
    """
    pipeline = _start(order, range(shards), flags)
    heartbeat, beats = HeartbeatSender(launch, DRIVER, gauges), list[Heartbeat]()
    try:
        while not wait([pipeline], launch.beat_seconds).done:
            heartbeat.send({})
            with suppress(StorageError):
                watch(beats := list(launch.beats().values()))
        close_worker(order)
        pipeline.result()
    except KeyboardInterrupt:
        log.warning("Stopping: committing the finished trees.%s", _dropped(beats))
        with suppress(StorageError):
            launch.stop("The run was interrupted.")
        close_worker(order)
        wait([pipeline], _GRACE_SECONDS)
        raise
    except StepmineError as error:
        return str(error.args[0]).partition(" [while running")[0]
    except Exception as error:  # Each runner has its own: a scheduler out of reach, a lost worker.
        log.error("The pipeline failed.", exc_info=error)
        return f"The Beam pipeline failed with {type(error).__name__}: {error}"
    watch(list(launch.beats().values()))
    return launch.stop_reason()


def _dropped(beats: Sequence[Heartbeat]) -> str:
    """What a stop throws away, as of the last heartbeats."""
    trees, tokens = (int(total(beats, name)) for name in ("in_flight", "in_flight_tokens"))
    if not trees:
        return ""
    return (
        f" Work in flight is dropped, and will be done again: about {tokens:,} generated tokens, "
        f"on {trees:,} problem{'s' * (trees > 1)}."
    )


def _start(order: WorkOrder, shards: Sequence[int], flags: Sequence[str]) -> Future[None]:
    """Run the pipeline on a thread that cannot keep the process alive."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            options = pipeline_options(flags)
            if is_local(options) and (order.isolated or order.spec.processes > 1):
                run_processes(order, shards, flags)
            else:
                run_pipeline(order, shards, options)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    threading.Thread(target=run, name="stepmine-pipeline", daemon=True).start()
    return future
