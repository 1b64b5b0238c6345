"""`review`: a second opinion on the steps that another run stored."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from stepmine.concurrency import together
from stepmine.curation.backlog import Scope
from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.formats import FORMATS
from stepmine.labeling.rows import failed_rows
from stepmine.pipelines.tools import GeneratorSetup, Tools, Toolset
from stepmine.reviewing.critic import Critic
from stepmine.reviewing.critic_prompt import CriticPrompt
from stepmine.reviewing.failures import explain
from stepmine.reviewing.step_scorer import StepScorer
from stepmine.reviewing.steps import Reviewer
from stepmine.reviewing.tree_review import TreeReview
from stepmine.reviewing.wanted import Wanted
from stepmine.runs.models import locate, reviewing_reward
from stepmine.runs.notes import (
    Source,
    earlier_notes,
    note_rows,
    notes_plan,
    notes_run,
    stored_trees,
)
from stepmine.runs.plan import RunPlan
from stepmine.schemas.errors import PolicyUnavailable
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem, Row, Rows
from stepmine.schemas.review_spec import ReviewerSpec
from stepmine.schemas.review_tables import Failure
from stepmine.search.seeds import derive_seed
from stepmine.store.stored_trees import StoredRun
from stepmine.store.workspace import Workspace
from stepmine.tasks.registry import job_task

_FEWEST_FAILURES = 16
_TOKENS = ("prompt_tokens", "generated_tokens")
_PROMPT = "instruction"


@dataclass
class _Trial:
    """One worker's view of a reviewer, which is on trial until its first verdict."""

    has_passed: bool
    failures: int = 0
    in_flight: int = 0


@dataclass(frozen=True)
class Review:
    kind: ClassVar[str] = "review"
    makes_data: ClassVar[bool] = False

    run: str
    source_run: str
    seed: int
    reviewer: ReviewerSpec
    wanted: Wanted = field(repr=False)
    trial: _Trial

    @classmethod
    def plan(cls, workspace: Workspace, job: Job, source: Source, name: str | None) -> RunPlan:
        """For what the job wants reviewed as things stand, and the run has not yet looked at."""
        assert job.reviewer is not None
        toolset, settings = _toolset(workspace, job, job.reviewer), _settings(job, job.reviewer)
        run = notes_run(cls.kind, source, settings, toolset, name)
        problems = source.problems(workspace)
        with (
            open_catalog(workspace, source.round) as connection,
            query_errors("The choice of rows"),
        ):
            wanted = Wanted.find(connection, job.review, source.run, run)
            verdicts = connection.sql("FROM reviews WHERE review_run = $1 LIMIT 1", params=[run])
            trial = _Trial(has_passed=bool(verdicts.fetchall()))
        again = frozenset(StoredRun(workspace, source.round, run).problems & wanted.problems)
        kind = cls(run, source.run, job.seed, job.reviewer, wanted, trial)
        scope = Scope(named=problems, answered=None, again=again)
        return notes_plan(kind, job, source, toolset, settings, scope)

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        earlier = (await earlier_notes(problem, tools)).get("opinions", [])
        self.trial.in_flight += 1
        try:
            new = await self._opinions(problem, tools, earlier)
        finally:
            self.trial.in_flight -= 1
        spent = {key: sum(row.get(key) or 0 for row in (*earlier, *new)) for key in _TOKENS}
        rows = note_rows(self.run, self.source_run, problem, "opinions", earlier + new, **spent)
        error = self._doubt(new)
        return failed_rows(self.run, problem, error, rows) if error else rows

    async def _opinions(self, problem: Problem, tools: Tools, earlier: list[Row]) -> list[Row]:
        if not (ends := self.wanted.ends(problem.problem_id)):
            return []
        trees, _ = await stored_trees(problem, tools)
        reviewer = self._reviewer(tools, problem.problem_id)

        async def of_tree(index: int) -> list[Row]:
            known = [row for row in earlier if row["tree"] == index]
            seed = derive_seed(self.seed, problem.problem_id, index)
            review = TreeReview(trees[index], reviewer, known, seed)
            rows = await review.review(node for tree, node in ends if tree == index)
            signed = {"tree": index, "reviewer": self.reviewer.model, "kind": self.reviewer.kind}
            return [row | signed for row in rows]

        return [row for rows in await together(map(of_tree, range(len(trees)))) for row in rows]

    def _reviewer(self, tools: Tools, affinity: str) -> Reviewer:
        if tools.reward_model:
            return StepScorer(tools.reward_model, tools.format, affinity)
        critic = tools.generators[self.reviewer.section]
        prompt = CriticPrompt(self.reviewer.system, critic.prompts[_PROMPT])
        return Critic(critic.policy, self.reviewer, prompt, affinity)

    def _doubt(self, opinions: list[Row]) -> str | None:
        """Why a problem counts as failed: the reviewer has yet to give a verdict on any.

        Raises once that is so for many. Failures come back sooner than verdicts, so they must
        outnumber the problems in flight.
        """
        trial = self.trial
        asked = [row for row in opinions if row["failure"] is not Failure.HOLDS_VERDICT]
        trial.has_passed |= any(row["failure"] is None for row in asked)
        if trial.has_passed or not asked:
            return None
        trial.failures += 1
        error = f"{self.reviewer.model} has given no verdict. {explain(asked[0])}"
        if trial.failures >= max(_FEWEST_FAILURES, trial.in_flight):
            raise PolicyUnavailable(error)
        return error


def _toolset(workspace: Workspace, job: Job, spec: ReviewerSpec) -> Toolset:
    toolset = Toolset(FORMATS.find(job.policy.format), job_task(job), {})
    if spec.kind == "reward":
        return replace(toolset, reward=reviewing_reward(workspace, spec, job.round))
    critic = locate(workspace, spec.as_critic(), job.round)
    setup = GeneratorSetup(critic, {_PROMPT: CriticPrompt.of(spec).instruction})
    return replace(toolset, generators={spec.section: setup})


def _settings(job: Job, spec: ReviewerSpec) -> dict[str, Any]:
    """Nothing of the job's policy is used. The `runs` view shows the model that stands there."""
    used = job.model_dump(
        mode="json", include={"round", "seed", "task", "reviewer", "review", "run"}
    )
    return used | {"policy": {"model": spec.model, "format": job.policy.format}}
