"""One problem, from question to finished tree."""

from dataclasses import dataclass

from stepmine.schemas.job import Job
from stepmine.schemas.protocols import Policy, Sandbox
from stepmine.search import paper
from stepmine.search.adaptive import Adaptive
from stepmine.search.code_steps import CodeSteps
from stepmine.search.judge import Reward
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Tree


@dataclass(frozen=True)
class Solver:
    job: Job
    template: str
    policy: Policy
    sandbox: Sandbox

    async def solve(self, problem_id: str, question: str, reward: Reward) -> tuple[Tree, int]:
        """Search, and return the tree with the number of prompt tokens that it took."""
        tree, spec = Tree(question), self.job.search
        steps = CodeSteps(
            tree,
            question,
            seed=derive_seed(self.job.seed, self.job.round, problem_id),
            job=self.job,
            template=self.template,
            policy=self.policy,
            sandbox=self.sandbox,
            merge=spec.strategy == "adaptive",
        )
        match spec.strategy:
            case "paper":
                await paper.search(tree, steps, reward, spec)
            case "adaptive":
                await Adaptive(tree, steps, reward, spec).search()
        return tree, steps.prompt_tokens
