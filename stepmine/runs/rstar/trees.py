"""Which of rStar's trees a round takes, and where their rollouts end."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from stepmine.pipelines.tools import Tools
from stepmine.problems.rows import Reason
from stepmine.runs.imports.intake import Intake
from stepmine.runs.imports.outputs import new_output
from stepmine.runs.imports.regrow import all_steps, regrow
from stepmine.runs.imports.storing import Pending
from stepmine.runs.rstar.recorded import read_tree
from stepmine.schemas.job import Job
from stepmine.schemas.records import USABLE, Problem, Rows, Verdict
from stepmine.search.tree import Tree
from stepmine.search.verifier import GoldVerifier


class RstarTrees:
    def __init__(self, job: Job, intake: Intake, done: Collection[str]) -> None:
        """`done` holds the ids of the problems that already have a tree in the round."""
        self._job, self._intake, self._done = job, intake, done
        self.counts = Counter(added=0, present=0)
        """Named as in `RstarImport`."""

    def pending(self, problems: Iterable[str]) -> Iterator[Pending]:
        """The first tree of each problem that has none."""
        for key in problems:
            items = self._intake.items(key)
            first = next(items)
            detail = f"a second tree, after {first.source} line {first.row}"
            for other in items:
                self._intake.skipped.add(Reason.DUPLICATE, other.source, other.row, detail)
            self.counts["present" if key in self._done else "added"] += 1
            if key not in self._done:
                problem = self._intake.problem(key)
                grow = partial(self._grow, problem, first.payload)
                yield Pending(problem, len(first.payload), grow)

    async def _grow(self, problem: Problem, states: bytes, tools: Tools) -> tuple[Tree, Rows]:
        """rStar backs up each answer as it is sampled, so each ends one rollout here."""
        tree, root = Tree(problem.question), read_tree(json.loads(states))
        await regrow(tree, root.children, self._job, tools)
        root.node = tree.root
        verifier, counts = GoldVerifier(tools.task, problem), self.counts
        for step in all_steps([root]):
            if not (node := step.node):
                counts["steps_cut_off"] += 1
            elif node.status not in USABLE:
                counts["steps_dropped"] += 1
            elif node.terminal:
                tree.end_rollout(node, await verifier(node))
                counts["false_accepts"] += bool(step.accepted) and node.verdict is Verdict.WRONG
                counts["false_rejects"] += (
                    step.accepted is False and node.verdict is Verdict.CORRECT
                )
            else:
                output = new_output(node)
                counts["outputs_changed"] += output is not None and output != step.written.output
                was_tried = step.children or step.at_depth_limit
                if was_tried and not (node.children or node.rollouts_ended):
                    tree.end_rollout(node, await verifier(node))
        counts["steps"] += len(tree.nodes) - 1
        counts["solved"] += bool(tree.leaves(Verdict.CORRECT))
        return tree, {}
