"""All that a worker is told."""

from dataclasses import dataclass

from stepmine.models import Calibration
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
    calibration: Calibration | None = None
    """Set if the job has a reward model."""
    isolated: bool = False
    """Keep the models out of the driver's process, so that all their memory is given back."""

    def open_launch(self) -> Launch:
        return Launch(Workspace.open(self.workspace_uri), self.launch_name)
