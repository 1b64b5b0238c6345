"""`evaluate`: answer each problem with no gold in sight, and grade the answers afterwards."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from stepmine.concurrency import together
from stepmine.curation.backlog import Scope
from stepmine.evaluation.methods import METHODS
from stepmine.formats import FORMATS, LINES
from stepmine.labeling.relabel import labelled_rows
from stepmine.pipelines.tools import Tools, Toolset
from stepmine.runs.models import aggregations, generator_setup, reward_setup
from stepmine.runs.naming import default_name
from stepmine.runs.passages import retrieve
from stepmine.runs.plan import RunPlan, used_settings
from stepmine.runs.retrieval import retrieval_keys, retrieval_setup
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem, Rows, Selection
from stepmine.search.scoring import set_priors
from stepmine.search.seeds import evaluation_seed
from stepmine.search.tree import Tree
from stepmine.search.verifier import no_verifier
from stepmine.store.workspace import Workspace
from stepmine.tasks.registry import job_task

_KEYS = ("evaluate.method", "evaluate.role", "evaluate.seeds", "evaluate.style")


@dataclass(frozen=True)
class Evaluate:
    kind: ClassVar[str] = "evaluate"
    makes_data: ClassVar[bool] = False

    run: str
    job: Job
    selection: Selection

    @classmethod
    def plan(cls, workspace: Workspace, job: Job, run: str | None, scope: Scope) -> RunPlan:
        """By default the run is named for its method and its settings."""
        toolset, settings, selection = evaluation_setup(workspace, job)
        run = run or default_name(workspace, job, settings, toolset, f"evaluate-{selection.method}")
        retrieval = retrieval_setup(
            workspace, job, run, toolset.format, for_training=cls.makes_data
        )
        toolset = replace(toolset, retrieval=retrieval)
        return RunPlan(cls(run, job, selection), job, scope, toolset, settings, selection)

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        retrieved, seeds = await retrieve(problem, tools, self.job), self.job.evaluate.seeds
        is_one_draft = METHODS[self.selection.method].is_greedy and seeds == 1
        if is_one_draft and (draft := retrieved.take_last_draft()):
            trees = [draft]  # The search would write the same again.
        else:
            trees = [Tree(problem.question, retrieved.passages) for _ in range(seeds)]
            await together(
                self._search(tree, tools, evaluation_seed(self.job, problem, index))
                for index, tree in enumerate(trees)
            )
        spent = retrieved.prompt_tokens
        return retrieved.added_to(
            await labelled_rows(self.run, problem, trees, spent, tools.task, self.selection)
        )

    async def _search(self, tree: Tree, tools: Tools, seed: int) -> None:
        job, method = self.job, METHODS[self.selection.method]
        spec = job.search.model_copy(update={"candidates": job.evaluate.candidates})
        discriminator = tools.generators.get("discriminator")
        strategy = method.strategy(job, self.selection, tools.task.same, discriminator)
        await strategy.search(tree, tools.expander(tree, spec, seed), no_verifier)
        if method.is_sampled:
            await score_samples(tree, tools, self.selection, seed)


async def score_samples(tree: Tree, tools: Tools, selection: Selection, seed: int) -> None:
    """Score what reached an answer. An outcome model, with one aggregation, reads only the end."""
    nodes = tree.leaves()
    if len(selection.aggregations) > 1:
        nodes = list(dict.fromkeys(step for leaf in nodes for step in tree.path(leaf)))
    if tools.reward_model:
        await set_priors(tree, nodes, tools.reward_model, tools.format, f"{seed:x}")


def evaluation_setup(workspace: Workspace, job: Job) -> tuple[Toolset, dict[str, Any], Selection]:
    """The tools that the job's method needs, but for retrieval; its settings; and its selection."""
    method, spec = METHODS[job.evaluate.method], job.evaluate
    if method.needs_reward and job.reward is None:
        raise UsageError(
            f"The method {spec.method} needs a reward model. Set reward.model, as in "
            f"--set reward.model=ppm-{job.round}."
        )
    task = job_task(job)
    votes = task.create().compares_answers
    if method.counts_votes and not votes:
        raise UsageError(
            f"The method {spec.method} counts equal answers, and the task {job.task.name} cannot "
            "tell whether two answers are the same. Use greedy, pass_at_k, best_of_n, beam or mcts."
        )
    spec = spec.model_copy(update={"style": "prose"}) if method.in_words else spec
    in_words = spec.style == "prose"
    changes = {"temperature": 0.0} if method.is_greedy else {}
    policy = job.policy.model_copy(update=changes | ({"format": LINES} if in_words else {}))
    # Another run's samples are only scored, so the policy need not exist any more.
    writers = [
        None if spec.samples_from else policy,
        job.discriminator if method.in_words else None,
    ]
    format = FORMATS.find(policy.format)
    reward = (
        reward_setup(workspace, job, guides_steps=not method.is_sampled)
        if method.needs_reward
        else None
    )
    toolset = Toolset(
        format,
        task,
        {w.section: generator_setup(workspace, job, w, format, in_words) for w in writers if w},
        job.sandbox if format.create().runs_code and not spec.samples_from else None,
        reward,
    )
    keys = [*_KEYS, *method.settings, *retrieval_keys(job.retrieval)]
    keys += ["discriminator"] if method.in_words else ["search.max_depth", "search.answer"]
    keys += [] if in_words else ["sandbox"]
    settings = used_settings(
        job, keys, policy=policy, evaluate=spec, reward=job.reward if reward else None
    )
    return (
        toolset,
        settings,
        replace(method.selection(job, aggregations(spec, reward)), votes=votes),
    )
