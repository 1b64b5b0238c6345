"""Labelling finished trees. Answers are chosen first; only then is a gold looked at."""

from collections.abc import Sequence
from dataclasses import replace

from stepmine.evaluation.choices import Choices
from stepmine.labeling.rows import done_rows
from stepmine.schemas.protocols import Sandbox, Task
from stepmine.schemas.records import Problem, Rows, Selection
from stepmine.search.corroboration import corroborated
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Tree
from stepmine.search.verifier import GoldVerifier


async def labelled_rows(
    run: str,
    problem: Problem,
    trees: Sequence[Tree],
    prompt_tokens: int,
    task: Task,
    selection: Selection | None,
    sandbox: Sandbox | None = None,
) -> Rows:
    """Reward each rollout anew: by the golds, or with none by the tree's own choice of answer.

    With a sandbox, the correct programs are compared.
    """
    rows: Rows = {"ballots": [], "choices": [], "curves": []} if selection else {}
    for index, tree in enumerate(trees):
        seed = derive_seed(problem.problem_id, index)
        choices = await Choices.of(tree, selection, task.same, seed) if selection else None
        for leaf in tree.forget_rewards():
            golds = problem.answers or (choices.consensus(leaf) if choices else ())
            verifier = GoldVerifier(task, replace(problem, answers=tuple(golds)))
            tree.end_rollout(leaf, await verifier(leaf))
        if choices:
            key = {"run": run, "problem_id": problem.problem_id, "tree": index}
            for table, own in choices.rows(bool(problem.answers), seed).items():
                rows[table] += (key | row for row in own)
    source = "consensus" if selection and not problem.answers else "gold"
    agreed = await corroborated(trees, sandbox)
    return done_rows(run, problem, trees, prompt_tokens, source, agreed) | rows
