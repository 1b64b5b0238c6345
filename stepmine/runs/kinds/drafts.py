"""`drafts`: a prober's training data. Each problem is answered without passages, and with them."""

from dataclasses import dataclass, replace
from typing import ClassVar

from stepmine.concurrency import together
from stepmine.curation.backlog import Scope
from stepmine.labeling.relabel import labelled_rows
from stepmine.pipelines.tools import Tools
from stepmine.runs.kinds.evaluate import evaluation_setup
from stepmine.runs.naming import default_name
from stepmine.runs.passages import hidden_states, retrieve, write_draft
from stepmine.runs.plan import RunPlan
from stepmine.runs.retrieval import probed_layers, retrieval_setup
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import EvaluateSpec, Job
from stepmine.schemas.records import Problem, Rows
from stepmine.search.strategies import MUTUAL
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class DraftRun:
    kind: ClassVar[str] = "drafts"
    makes_data: ClassVar[bool] = False

    run: str
    job: Job
    layers: tuple[int, ...]

    @classmethod
    def plan(cls, workspace: Workspace, job: Job) -> RunPlan:
        """The run is a greedy evaluation of the training problems that always retrieves."""
        style = "prose" if job.search.strategy == MUTUAL else job.evaluate.style
        always = job.retrieval.model_copy(update={"mode": "always", "prober": None})
        job = job.model_copy(update={"evaluate": EvaluateSpec(style=style), "retrieval": always})
        toolset, settings, _ = evaluation_setup(workspace, job)
        layers = probed_layers(toolset.generators["policy"].spec, always.layers, toolset.format)
        if not (always.corpus or always.rounds):
            raise UsageError("Drafts need passages. Set retrieval.corpus or retrieval.rounds.")
        settings["retrieval"]["layers"] = list(always.layers)
        run = default_name(workspace, job, settings, toolset, "drafts")
        retrieval = retrieval_setup(workspace, job, run, toolset.format, for_training=False)
        toolset = replace(toolset, retrieval=retrieval and replace(retrieval, layers=layers))
        return RunPlan(cls(run, job, layers.layers), job, Scope("train"), toolset, settings)

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        retrieved = await retrieve(problem, tools, self.job)
        drafts = await together(
            write_draft(problem, tools, self.job, passages) for passages in ([], retrieved.passages)
        )
        pooled = await together(hidden_states(tools, draft) for draft in drafts)
        states = [
            {"tree": tree, "layers": self.layers, "states": own.ravel()}
            for tree, own in enumerate(pooled)
        ]
        rows = await labelled_rows(self.run, problem, [d.tree for d in drafts], 0, tools.task, None)
        return retrieved.added_to(rows, states)
