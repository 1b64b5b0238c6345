"""`consensus`: label the training problems that have no gold, by two models' mutual reasoning."""

from dataclasses import dataclass
from typing import ClassVar

from stepmine.curation.backlog import Scope
from stepmine.runs.kinds.evaluate import Evaluate
from stepmine.runs.plan import RunPlan
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import EvaluateSpec, Job
from stepmine.store.manifests import consensus_run
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class Consensus(Evaluate):
    """It searches as an evaluation does. With no gold, the chosen answer labels the tree."""

    kind: ClassVar[str] = "consensus"
    makes_data: ClassVar[bool] = True
    scope: ClassVar[Scope] = Scope("train", answered=False)

    own_run = staticmethod(consensus_run)

    @classmethod
    def plan(
        cls, workspace: Workspace, job: Job, run: str | None = None, scope: Scope = scope
    ) -> RunPlan:
        if job.discriminator is None:
            raise UsageError(
                "Consensus labels need a second model to check them. Set discriminator.model."
            )
        mutual = job.model_copy(update={"evaluate": EvaluateSpec(method="mutual")})
        return super().plan(workspace, mutual, run or consensus_run(job.round), scope)
