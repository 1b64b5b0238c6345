"""The configuration that the driver sends to every worker."""

from dataclasses import dataclass

from stepmine.pipelines.run_kind import RunKind
from stepmine.pipelines.tools import Toolset
from stepmine.schemas.job import RunSpec
from stepmine.store.launches import Launch
from stepmine.store.workspace import Workspace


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
    regrade: str = ""
    """If set, the stamp by which its rows replace those of problems that were done before."""

    def open_launch(self) -> Launch:
        return Launch(Workspace.open(self.workspace_uri), self.launch_name)
