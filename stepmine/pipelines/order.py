"""All that a worker is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stepmine.models import Calibration
from stepmine.models.prober import Tap
from stepmine.schemas.job import Job
from stepmine.schemas.purposes import Purpose, Selection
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
    purpose: Purpose = Purpose.DATA
    selection: Selection | None = None
    """Set if the run chooses its own answers."""
    prose: Mapping[str, str] = field(default_factory=dict)
    """The policy's prompts for words, if it is to write in words."""
    check_prose: Mapping[str, str] = field(default_factory=dict)
    """The same prompts for the discriminator, whose chat template may differ."""
    index: str | None = None
    """The name of the index to retrieve from."""
    tap: Tap | None = None
    """Set if the run reads the policy's hidden states."""
    has_results: bool = False
    """Whether an earlier launch of the run reached answers, which shows its settings to work."""

    def open_launch(self) -> Launch:
        return Launch(Workspace.open(self.workspace_uri), self.launch_name)
