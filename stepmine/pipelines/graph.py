"""The Beam pipeline: shard numbers in, nothing out. Workers commit their own files.

It is linear and has no sink, because the Dask runner mishandles tagged outputs and Parquet I/O.
"""

import os
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, StandardOptions
from apache_beam.runners.runner import PipelineState

from stepmine.pipelines.work_order import WorkOrder
from stepmine.pipelines.worker import worker_for
from stepmine.schemas.errors import StepmineError, UsageError

# By name, since `DirectRunner` would first download Prism.
_LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"
_RUNNERS = {"directrunner": _LOCAL_RUNNER, "daskrunner": _DASK_RUNNER}


class SearchShard(beam.DoFn):  # type: ignore[misc]
    def __init__(self, order: WorkOrder) -> None:
        self._order = order

    def process(self, shard: int) -> None:
        worker_for(self._order).admit(shard)

    def finish_bundle(self) -> None:
        worker_for(self._order).drain()


def pipeline_options(flags: Sequence[str]) -> PipelineOptions:
    """Beam's options from the user's flags, with the runner resolved. Refuses unknown flags."""
    try:
        chosen = PipelineOptions(list(flags)).view_as(StandardOptions).runner or "DirectRunner"
        runner = _RUNNERS.get(chosen.lower(), chosen)
        beam.runners.create_runner(runner)  # Importing a runner defines its options.
        extra = [f"--runner={runner}"]
        if runner == _DASK_RUNNER and not any("partition" in flag for flag in flags):
            # Beam's default of 128 shards a task would leave most of a cluster idle.
            extra.append("--dask_partition_size=1")
        options = PipelineOptions([*flags, *extra])
        known = options.get_all_options()
        everything = options.get_all_options(retain_unknown_options=True)
    except SystemExit as error:  # argparse has printed the cause.
        raise UsageError("Beam could not read the options after `--`.") from error
    except (ImportError, AttributeError, ValueError) as error:
        hint = " Dask needs `pip install 'stepmine[dask]'`." if "dask" in str(flags).lower() else ""
        raise UsageError(f"Beam cannot load that runner: {error}.{hint}") from error
    if unknown := sorted(everything.keys() - known.keys()):
        raise UsageError(f"Beam's {chosen} has no option --{unknown[0]}.")
    setup = options.view_as(SetupOptions)
    if setup.setup_file:
        if not os.path.isfile(setup.setup_file):
            raise UsageError(f"There is no --setup_file {setup.setup_file}.")
        setup.setup_file = os.path.abspath(setup.setup_file)  # Beam fails on a relative one.
    return options


def is_local(options: PipelineOptions) -> bool:
    return bool(options.view_as(StandardOptions).runner == _LOCAL_RUNNER)


def build_pipeline(
    order: WorkOrder, shards: Sequence[int], options: PipelineOptions
) -> beam.Pipeline:
    pipeline = beam.Pipeline(options=options)
    _ = pipeline | "Shards" >> beam.Create(shards) | "Search" >> beam.ParDo(SearchShard(order))
    return pipeline


def run_pipeline(order: WorkOrder, shards: Sequence[int], options: PipelineOptions) -> None:
    result = build_pipeline(order, shards, options).run()
    try:
        state = result.wait_until_finish()
    finally:
        if client := getattr(result, "client", None):  # The Dask runner never closes its own.
            client.close()
    if state != PipelineState.DONE:
        raise StepmineError(f"The Beam pipeline ended in the state {state}.")
