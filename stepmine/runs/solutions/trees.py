"""Which solutions a run takes, and the tree that a problem's solutions share."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise
from operator import attrgetter

from stepmine.labeling.rows import unlabelled_trees
from stepmine.pipelines.tools import Tools
from stepmine.problems.rows import Reason
from stepmine.problems.solutions import stated_answer
from stepmine.runs.imports.intake import Intake, Item
from stepmine.runs.imports.outputs import new_output, prints_again
from stepmine.runs.imports.regrow import Recorded, regrow
from stepmine.runs.imports.storing import ImportRun, Pending
from stepmine.runs.solutions.steps import Solution
from stepmine.runs.solutions.unrewarded import grade_unrewarded
from stepmine.schemas.job import Job
from stepmine.schemas.records import USABLE, Problem, Row, Rows
from stepmine.search.tree import Tree
from stepmine.search.verifier import GoldVerifier
from stepmine.tasks.registry import MATH

MAX_SOLUTIONS = 1024
"""The most that one problem has in a run."""
_OUTPUT_CHARS = 2000

_New = list[tuple[Item, Solution]]


class SolutionTrees:
    def __init__(self, job: Job, intake: Intake, run: ImportRun) -> None:
        self._job, self._intake, self._run = job, intake, run
        self.counts = Counter(added=0, present=0)
        """Named as in `SolutionsImport`."""
        self.verdicts = Counter[str]()
        self.dropped = Counter[str]()

    def pending(self, problems: Iterable[str]) -> Iterator[Pending]:
        """The trees of those problems that have a solution which is not yet stored."""
        places = {key: place for place, key in enumerate(self._run.stored.problems)}
        for key in sorted(problems, key=lambda key: places.get(key, -1)):  # Reads each file once.
            stored = self._run.stored.rows(key) if key in places else {}
            if new := self._new(self._intake.items(key), stored.get("recordings", [])):
                problem = self._intake.problem(key)
                size = sum(len(item.payload) for item, _ in new)
                size += sum(len(node["text"]) for node in stored.get("nodes", ()))
                yield Pending(problem, size, partial(self._grow, problem, stored, new))

    def _new(self, items: Iterable[Item], stored: Sequence[Row]) -> _New:
        """A solution is present if its file, or a copy of it, gave the same steps as often before.

        So rows may have been added to a file, or moved, and each copy of a solution still counts.
        """
        new: _New = []
        for source, own in groupby(items, attrgetter("source")):
            earlier = None
            for item in own:
                solution: Solution = pickle.loads(item.payload)
                if earlier is None:
                    known = [*stored, *(_origin(*each) for each in new)]
                    earlier = _first_errors(known, source, solution.file_digest)
                if errors := earlier[solution.digest]:
                    self._note_present(item, solution.first_error, errors)
                elif len(stored) + len(new) < MAX_SOLUTIONS:
                    new.append((item, solution))
                else:
                    detail = f"its problem has {MAX_SOLUTIONS:,} solutions in this run already"
                    self._intake.skipped.add(Reason.TOO_LARGE, source, item.row, detail)
        return new

    def _note_present(self, item: Item, given: int | None, stored: list[int | None]) -> None:
        before = stored.pop(stored.index(given) if given in stored else 0)
        if given in (None, before):
            self.counts["present"] += 1
            return
        had = "no first error" if before is None else f"the first error {before}"
        detail = f"it is stored with {had}; to change that, import it under another name"
        self._intake.skipped.add(Reason.CONFLICT, item.source, item.row, detail)

    async def _grow(
        self, problem: Problem, stored: Rows, new: _New, tools: Tools
    ) -> tuple[Tree, Rows]:
        """New nodes come after the stored ones, whose ids stay."""
        trees = unlabelled_trees(tools.format, problem.question, stored.get("nodes", ()))
        tree = trees[0] if trees else Tree(problem.question)
        paths = [[Recorded(step) for step in solution.steps] for _, solution in new]
        for step, following in (pair for path in paths for pair in pairwise(path)):
            step.children.append(following)
        await regrow(tree, [path[0] for path in paths], self._job, tools)

        ends = tree.forget_rewards()
        key: Row = {"run": self._run.name, "problem_id": problem.problem_id, "tree": 0}
        rows = [key | _origin(*each) | _replay(path) for each, path in zip(new, paths, strict=True)]
        for row in rows:
            if row["leaf_id"] is None:
                continue
            leaf = tree.nodes[row["leaf_id"]]
            if leaf.answer is None and leaf.step and self._job.task.name == MATH:
                leaf.answer = stated_answer(leaf.step.reasoning)
                self.counts["unboxed"] += leaf.answer is not None
            # What follows a changed output was written for the old one. It is evidence of nothing.
            if row["replays"] is not False:
                leaf.unsteered_ended += 1
                ends.append(leaf)

        verifier = GoldVerifier(tools.task, problem)
        for leaf in ends:
            tree.end_rollout(leaf, await verifier(leaf))
        recordings = [*stored.get("recordings", ()), *rows]
        await grade_unrewarded(tree, recordings, verifier)
        self._count(tree, rows)
        return tree, {"recordings": recordings}

    def _count(self, tree: Tree, rows: Sequence[Row]) -> None:
        for row in rows:
            self.counts.update(added=1, cells=row["cells"], cells_replayed=row["cells_replayed"])
            if row["fault"]:
                self.dropped[row["fault"]] += 1
            else:
                self.counts["changed"] += row["replays"] is False
                self.verdicts[str(tree.nodes[row["leaf_id"]].verdict)] += 1


def _origin(item: Item, solution: Solution) -> Row:
    return {
        "source": item.source,
        "row": item.row,
        "position": solution.position,
        "given_first_error": solution.first_error,
        "digest": solution.digest,
        "file_digest": solution.file_digest,
    }


def _first_errors(rows: Iterable[Row], source: str, file: str) -> dict[str, list[int | None]]:
    """For each solution's digest, the first error of every copy that came from one file."""
    errors = defaultdict(list)
    for row in rows:
        if row["source"] == source or row["file_digest"] == file:
            errors[row["digest"]].append(row["given_first_error"])
    return errors


def _replay(path: Sequence[Recorded]) -> Row:
    """What became of a solution's steps, as columns of `recordings`."""
    row: Row = {"cells": 0, "cells_replayed": 0, "fault": None}
    changes, has_code = [], False
    for at, step in enumerate(path):
        node, recorded = step.node, step.written.output
        row["cells"] += recorded is not None
        if node and node.status not in USABLE:
            row["fault"] = node.status.value
            changes.append((at, recorded, node.error))
        elif node and recorded is not None and prints_again(node, recorded):
            row["cells_replayed"] += 1
        elif node and recorded is not None:
            changes.append((at, recorded, new_output(node)))
        has_code |= bool(node and node.code)
    if changes:
        at, recorded, now = changes[0]
        row["changed_step"], row["new_output"] = at, now
        row["recorded_output"] = recorded and recorded[:_OUTPUT_CHARS]
    leaf = None if row["fault"] else path[-1].node
    is_unknown = has_code and not (row["cells"] or changes)
    return row | {"leaf_id": leaf and leaf.node_id, "replays": None if is_unknown else not changes}
