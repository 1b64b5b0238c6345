"""`rescore`: choose among another evaluation's samples with a new reward model, and no policy."""

import asyncio
from dataclasses import dataclass, replace
from typing import ClassVar

from stepmine.concurrency import together
from stepmine.curation.backlog import Scope
from stepmine.labeling.relabel import labelled_rows
from stepmine.labeling.retrievals import passages_of, with_retrievals
from stepmine.labeling.rows import unlabelled_trees
from stepmine.pipelines.tools import Tools
from stepmine.runs.kinds.evaluate import evaluation_setup, score_samples
from stepmine.runs.naming import default_name
from stepmine.runs.plan import RunPlan
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem, Rows, Selection
from stepmine.search.seeds import evaluation_seed
from stepmine.store.manifests import read_manifests
from stepmine.store.stored_trees import StoredRun
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class Rescore:
    kind: ClassVar[str] = "rescore"
    makes_data: ClassVar[bool] = False

    run: str
    job: Job
    selection: Selection

    @classmethod
    def plan(cls, workspace: Workspace, job: Job, run: str | None, source: str) -> RunPlan:
        job = _as_sampled(workspace, job, source)
        toolset, settings, selection = evaluation_setup(workspace, job)
        run = run or default_name(workspace, job, settings, toolset, f"evaluate-{selection.method}")
        scope = Scope(named=list(StoredRun(workspace, job.round, source).problems))
        toolset = replace(toolset, source_run=(job.round, source))
        return RunPlan(cls(run, job, selection), job, scope, toolset, settings, selection)

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        assert tools.source_run is not None
        stored = await asyncio.to_thread(tools.source_run.rows, problem.problem_id)
        retrievals = stored.get("retrievals", [])
        nodes = (row | {"prior": None} for row in stored["nodes"])
        trees = unlabelled_trees(tools.format, problem.question, nodes, passages_of(retrievals))
        await together(
            score_samples(tree, tools, self.selection, evaluation_seed(self.job, problem, index))
            for index, tree in enumerate(trees)
        )
        spent = stored["outcomes"][0]["prompt_tokens"]
        rows = await labelled_rows(self.run, problem, trees, spent, tools.task, self.selection)
        return with_retrievals(rows, retrievals)


def _as_sampled(workspace: Workspace, job: Job, source: str) -> Job:
    """The job with the settings under which another run drew its samples."""
    pools = {
        each["run"]: each["job"]
        for each in read_manifests(workspace)
        if each["round"] == job.round and "samples" in each["job"].get("evaluate", {})
    }
    if source not in pools:
        raise UsageError(
            f"evaluate.samples_from names {source}, but round {job.round} has no such run of "
            f"independent samples. It has: {', '.join(pools) or 'none'}."
        )
    drawn = pools[source]
    taken = {key: drawn["evaluate"][key] for key in ("samples", "seeds", "style", "role")}
    settings = job.model_dump() | {key: drawn[key] for key in ("seed", "task", "policy", "search")}
    settings["evaluate"] |= taken | {"samples_from": source}
    return Job.model_validate(settings | {"retrieval": {}})
