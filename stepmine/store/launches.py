"""What a driver and its workers tell each other, through the workspace.

A launch is one invocation of a run. Its folder holds the plan (the problems to do, one Parquet row
group per shard), the latest heartbeat of each process, and a stop record once any of them wants
the launch to end. Going through files makes progress and stopping the same on every runner.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.schemas.records import Problem
from stepmine.store.owners import has_ended, this_process
from stepmine.store.workspace import Workspace, made_at, unique_name

DRIVER = "driver"
"""The name under which the driver beats."""

FRONT_END = "front_end"
"""The driver's gauge of the share of a core that the busiest server's front end uses."""
SATURATED = 0.85
"""A process that uses more of a core than this holds the job back."""

_FOLDER = "launches"
_SILENT_SECONDS = 600
_PLAN = pa.schema(
    {
        "problem_id": pa.string(),
        "question": pa.string(),
        "answers": pa.list_(pa.string()),
        "retry": pa.bool_(),
        "family_id": pa.string(),
        "details": pa.string(),
    }
)


@dataclass(frozen=True)
class Heartbeat:
    """One process's counters, summed since it started."""

    started: float
    time: float
    counts: dict[str, float] = field(default_factory=dict)
    gauges: dict[str, float] = field(default_factory=dict)
    """Values of the moment, which are not summed."""


def total(beats: Iterable[Heartbeat], counter: str) -> float:
    return sum(beat.counts.get(counter, 0) for beat in beats)


def front_end_load(beats: Iterable[Heartbeat]) -> float | None:
    return max((b.gauges[FRONT_END] for b in beats if FRONT_END in b.gauges), default=None)


@dataclass(frozen=True)
class Launch:
    workspace: Workspace
    name: str

    @classmethod
    def create(cls, workspace: Workspace, round: int, run: str, problems: int) -> Self:
        launch = cls(workspace, unique_name())
        owner = {"round": round, "run": run, "problems": problems} | this_process()
        workspace.write_json(launch._path("launch.json"), owner)
        return launch

    @classmethod
    def all(cls, workspace: Workspace) -> list[Self]:
        names = {path.split("/")[1] for path in workspace.sizes(_FOLDER) if path.count("/") > 1}
        return [cls(workspace, name) for name in sorted(names)]

    @property
    def beat_seconds(self) -> float:
        """Object stores charge by the request."""
        return 1.0 if self.workspace.is_local else 5.0

    @property
    def run(self) -> tuple[int, str] | None:
        """The round and the run's name."""
        return (self._owner["round"], self._owner["run"]) if self._owner else None

    @property
    def problems(self) -> int:
        """How many its run covers, done ones included."""
        return int(self._owner["problems"])

    def write_plan(self, shards: Iterable[pa.RecordBatch]) -> int:
        """Store the problems to do, and return the number of shards."""
        count = 0
        with (
            self.workspace.writer(self._path("plan")) as file,
            pq.ParquetWriter(file, _PLAN, compression="zstd", write_statistics=False) as writer,
        ):
            for shard in shards:
                writer.write_batch(shard.cast(_PLAN))
                count += 1
        return count

    def read_shard(self, index: int) -> list[Problem]:
        """Its problems, or none if it is finished. Dask reruns all that a lost worker ever did."""
        if self.workspace.exists(self._path(f"finished/{index}")):
            return []
        with self.workspace.reader(self._path("plan")) as file:
            rows = pq.ParquetFile(file, metadata=self._plan_footer).read_row_group(index)
        return [
            Problem(key, question, tuple(answers or ()), *rest)
            for key, question, answers, *rest in map(dict.values, rows.to_pylist())
        ]

    def finish_shard(self, index: int) -> None:
        """Note that each of the shard's problems has a committed outcome."""
        with suppress(FileExistsError):
            self.workspace.write_json(self._path(f"finished/{index}"), {})

    def write_beat(self, process: str, beat: Heartbeat, replacing: str | None) -> str:
        """Publish a process's counters under a new name, which is returned."""
        path = self._path(f"beats/{process}.{unique_name()}.json")
        self.workspace.write_json(path, asdict(beat))
        self.workspace.delete([replacing] if replacing else [])
        return path

    def beats(self, prefix: str = "") -> dict[str, Heartbeat]:
        """The latest heartbeat of each process whose name starts with `prefix`."""
        beats: dict[str, Heartbeat] = {}
        for _ in range(3):  # A beat may be replaced between listing and reading.
            listed = self.workspace.sizes(self._path("beats"))
            paths = [path for path in listed if path.startswith(self._path(f"beats/{prefix}"))]
            records = self.workspace.read_json(paths)
            for path, record in records.items():
                beats[path.rpartition("/")[2].partition(".")[0]] = Heartbeat(**record)
            if len(records) == len(paths):
                break
        return beats

    def stop(self, reason: str) -> None:
        """Ask every worker to commit what is finished and end. The first reason stands."""
        with suppress(FileExistsError):
            self.workspace.write_json(self._path("stop.json"), {"reason": reason})

    def exists(self) -> bool:
        return self.workspace.exists(self._path("launch.json"))

    def stop_reason(self) -> str | None:
        if not self.exists():
            return "This run was taken for dead, and another has cleared it away."
        path = self._path("stop.json")
        record = self.workspace.read_json([path]).get(path)
        return str(record["reason"]) if record else None

    def is_dead(self) -> bool:
        """Whether its driver is known to be gone, or has been silent for ten minutes."""
        if self._owner and has_ended(self._owner):
            return True
        heard = max([made_at(self.name), *(beat.time for beat in self.beats(DRIVER).values())])
        return time.time() - heard > _SILENT_SECONDS

    def delete(self) -> None:
        self.workspace.delete_folder(self._path("").rstrip("/"))

    @cached_property
    def _owner(self) -> Any:
        path = self._path("launch.json")
        return self.workspace.read_json([path]).get(path)

    @cached_property
    def _plan_footer(self) -> pq.FileMetaData:
        with self.workspace.reader(self._path("plan")) as file:
            return pq.read_metadata(file)

    def _path(self, file: str) -> str:
        return f"{_FOLDER}/{self.name}/{file}"
