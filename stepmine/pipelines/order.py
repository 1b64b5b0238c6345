"""All that a worker is told."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from stepmine.pipelines.tools import Tools, Toolset
from stepmine.schemas.job import RunSpec
from stepmine.schemas.records import Problem, Rows
from stepmine.store.launches import Launch
from stepmine.store.workspace import Workspace


class RunKind(Protocol):
    """What a run does with each problem. It is pickled, so it holds settings and no live object."""

    kind: ClassVar[str]
    makes_data: ClassVar[bool]
    """Whether its rows are trained on. If not, they measure a model."""

    @property
    def run(self) -> str:
        """The name under which its rows are stored."""

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        """The problem's rows, of `outcomes`, `nodes`, `trajectories` and `pairs` at least."""


@dataclass(frozen=True)
class WorkOrder:
    workspace_uri: str
    launch_name: str
    round: int
    spec: RunSpec
    kind: RunKind
    toolset: Toolset
    isolated: bool = False
    """Keep the models out of the driver's process, so that all their memory is given back."""
    has_results: bool = False
    """Whether an earlier launch of the run reached answers, which shows its settings to work."""

    def open_launch(self) -> Launch:
        return Launch(Workspace.open(self.workspace_uri), self.launch_name)
