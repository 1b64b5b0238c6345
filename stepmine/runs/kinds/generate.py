"""`generate`: search each training problem with its gold behind the verifier, and label the trees.

The driver calls `plan`, and `runs.launch` hands the problems to workers, which call `process`.
The MCTS loop itself is the job's strategy, in `search/strategies/`: `adaptive` by default.
Problems with no gold are left to `consensus`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from stepmine.curation.backlog import Scope
from stepmine.formats import FORMATS
from stepmine.labeling.rows import done_rows
from stepmine.pipelines.tools import Tools, Toolset
from stepmine.plugins import Plugin
from stepmine.runs.models import generator_setup, guiding_reward, reward_setup
from stepmine.runs.passages import retrieve
from stepmine.runs.plan import RunPlan, used_settings
from stepmine.runs.retrieval import retrieval_keys, retrieval_setup
from stepmine.schemas.job import Job, SearchSpec
from stepmine.schemas.records import Problem, Rows, Verdict
from stepmine.search.corroboration import corroborated
from stepmine.search.seeds import derive_seed
from stepmine.search.strategies import STRATEGIES, Strategy
from stepmine.search.tree import Tree
from stepmine.search.verifier import GoldVerifier
from stepmine.store.manifests import round_run
from stepmine.store.workspace import Workspace
from stepmine.tasks.registry import job_task


@dataclass(frozen=True)
class Generate:
    kind: ClassVar[str] = "generate"
    makes_data: ClassVar[bool] = True
    scope: ClassVar[Scope] = Scope("train")

    run: str
    job: Job
    strategy: Plugin[Strategy]

    own_run = staticmethod(round_run)

    @classmethod
    def plan(cls, workspace: Workspace, job: Job, run: str | None = None) -> RunPlan:
        """Find the job's classes, prompts, models and index. `run` defaults to `round-N`."""
        run = run or round_run(job.round)
        strategy, format = STRATEGIES.find(job.search.strategy), FORMATS.find(job.policy.format)
        reward = reward_setup(workspace, job, guides_steps=True)
        # A reward model that is known to be no better than chance would only mislead the search.
        if reward and not guiding_reward(job, reward.calibration.beats_chance is not False):
            reward = None
        toolset = Toolset(
            format=format,
            task=job_task(job),
            generators={"policy": generator_setup(workspace, job, job.policy, format)},
            sandbox=job.sandbox if format.create().runs_code else None,
            reward=reward,
            retrieval=retrieval_setup(workspace, job, run, format, for_training=True),
        )
        keys = ("search", "sandbox", *retrieval_keys(job.retrieval))
        settings = used_settings(job, keys, reward=job.reward if reward else None)
        kind = cls(run, job, strategy)
        return RunPlan(kind, job, cls.scope, toolset, settings, plugins={STRATEGIES.key: strategy})

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        """Retrieve any passages, grow the trees, and make their nodes, trajectories and pairs."""
        retrieved = await retrieve(problem, tools, self.job)
        trees = await self.search(problem, tools, retrieved.passages)
        agreed = await corroborated(trees, tools.sandbox)
        rows = done_rows(self.run, problem, trees, retrieved.prompt_tokens, corroborated=agreed)
        return retrieved.added_to(rows)

    async def search(
        self, problem: Problem, tools: Tools, passages: Sequence[str] = ()
    ) -> list[Tree]:
        """The expander is given the question, and only the verifier the gold."""
        verifier = GoldVerifier(tools.task, problem)
        seed = derive_seed(self.job.seed, self.job.round, problem.problem_id)
        trees: list[Tree] = []
        for index in range(self.job.search.trees):
            tree = Tree(problem.question, passages)
            own_seed = derive_seed(seed, "tree", index) if index else seed
            expander = tools.expander(tree, self._next_budget(trees), own_seed)
            await self.strategy.create().search(tree, expander, verifier)
            trees.append(tree)
        return trees

    def _next_budget(self, earlier: list[Tree]) -> SearchSpec:
        """The trees share the tokens. The last gets the extra rollouts, if no other has solved."""
        spec = self.job.search
        left = spec.trees - len(earlier)
        spent = sum(tree.generated_tokens for tree in earlier)
        escalates = left == 1 and not any(tree.leaves(Verdict.CORRECT) for tree in earlier)
        changes = {
            "token_budget": (spec.token_budget - spent) // left,
            "extra_rollouts": spec.extra_rollouts if escalates else (),
        }
        return spec.model_copy(update=changes)
