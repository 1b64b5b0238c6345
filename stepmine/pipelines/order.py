"""All that a worker is told."""

from dataclasses import dataclass

from stepmine.schemas.job import Job
from stepmine.store.launches import Launch
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class WorkOrder:
    workspace_uri: str
    launch_name: str
    run: str
    job: Job
    template: str

    def open_launch(self) -> Launch:
        return Launch(Workspace.open(self.workspace_uri), self.launch_name)
