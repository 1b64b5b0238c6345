"""Searches that lie between `paper` and `adaptive`, each with one more of its ideas."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

import stepmine
from benchmarks.simulation.policy import SimulatedPolicy
from stepmine.grading import open_grader
from stepmine.prompts.templates import TUNED
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import Job, SearchSpec
from stepmine.schemas.records import Problem, Status, Verdict
from stepmine.search.code_steps import CodeSteps
from stepmine.search.judge import Reward, gold_reward
from stepmine.search.rows import done_rows
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node, Tree
from stepmine.search.uct import select
from stepmine.store.attempts import commit, concatenate, to_tables
from stepmine.store.manifests import round_run
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class Stage:
    merge: bool = False
    stop_early: bool = False


STAGES = {
    "lazy sampling": Stage(),
    "+ merge siblings": Stage(merge=True),
    "+ stop on easy problems": Stage(merge=True, stop_early=True),
}


async def lazy_search(
    tree: Tree, steps: CodeSteps, reward: Reward, spec: SearchSpec, stop_early: bool
) -> None:
    """The paper's rollouts, sampling a candidate only when selection would take a new one."""

    async def next_step(node: Node) -> Node | None:
        while node.sampled < spec.candidates and (drawn := await steps.sample(node, 1)):
            if drawn[0].status is Status.OK:
                return drawn[0]
            if drawn[0].duplicate_of is not None:
                return tree.nodes[drawn[0].duplicate_of]
        return select(node, spec.exploration) if node.children else None

    for done in range(1, spec.rollouts + 1):
        node = tree.root
        while not node.terminal and (step := await next_step(node)):
            node = step
        tree.backpropagate(node, await reward(node))
        if stop_early and done == spec.unsteered_rollouts and not tree.leaves(Verdict.WRONG):
            return


async def mine(workspace: Path, job: Job, stage: Stage) -> None:
    """Search the workspace's problems with the real sandbox and grader, and commit the trees."""
    rows = stepmine.sql("SELECT problem_id, question, answers FROM problems", workspace=workspace)
    async with open_sandbox(job.sandbox) as sandbox, open_grader() as grader:

        async def solve(problem: Problem):
            tree = Tree(problem.question)
            steps = CodeSteps(
                tree,
                problem.question,
                seed=derive_seed(job.seed, job.round, problem.problem_id),
                job=job,
                template=TUNED,
                policy=SimulatedPolicy(),
                sandbox=sandbox,
                merge=stage.merge,
            )
            reward = gold_reward(grader, problem.answers)
            await lazy_search(tree, steps, reward, job.search, stage.stop_early)
            return to_tables(done_rows(round_run(job.round), problem, tree, steps.prompt_tokens))

        trees = await asyncio.gather(*(solve(Problem(**row)) for row in rows.to_pylist()))
    commit(Workspace.open(workspace), job.round, concatenate(trees))
