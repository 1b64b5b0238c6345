"""Labelling stored trees anew, after a mended grader or gold. No model is needed."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from stepmine import __version__
from stepmine.curation.views import named_errors, open_problems
from stepmine.grading import GRADER_VERSION, open_grader
from stepmine.jobs.preflight import wait_for
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.protocols import Grader
from stepmine.schemas.records import Problem
from stepmine.search.judge import gold_reward
from stepmine.search.rows import done_rows, unlabelled_tree
from stepmine.store.attempts import (
    Attempt,
    Tables,
    commit,
    concatenate,
    read_attempts,
    read_rows,
    superseded,
    to_tables,
)
from stepmine.store.integrity import sound_attempts
from stepmine.store.sweep import retire, sweep
from stepmine.store.workspace import Workspace, unique_name


@dataclass(frozen=True)
class RegradeReport:
    problems: int
    trajectories: int
    changed_verdicts: Mapping[tuple[str, str], int]
    """How many trajectories went from one verdict to another."""


def regrade(*, workspace: Location = DEFAULT_WORKSPACE, round: int | None = None) -> RegradeReport:
    """Recompute verdicts, Q-values, difficulty and pairs against the current golds.

    The rollouts stay where they ended. Each batch of trees is replaced at once, and only if it
    changed, so this is safe to interrupt and to repeat.
    """
    store = Workspace.open(workspace)
    rounds = sorted({attempt.round for attempt in read_attempts(store, round)})
    if not rounds:
        which = "The workspace" if round is None else f"Round {round}"
        raise UsageError(f"{which} has no trees to regrade. Make some with `stepmine generate`.")
    for each in rounds:
        sweep(store, each)
    attempts = [attempt for attempt in sound_attempts(store, round) if attempt.status == "done"]
    return wait_for(_regrade(store, attempts))


async def _regrade(store: Workspace, attempts: Sequence[Attempt]) -> RegradeReport:
    changes: dict[tuple[str, str], int] = defaultdict(int)
    lost = superseded(attempts)  # By a run that is still going.
    problems = trajectories = 0
    async with open_grader() as grader:
        regrader = Regrader(store, grader)
        for attempt in attempts:
            without = lost.get(attempt.name, set())
            if len(without) == len(attempt.problems):
                continue
            old = {table: read_rows(store, attempt, table, without) for table in attempt.files}
            new = await regrader.relabel(old)
            if any(not new[table].equals(old[table]) for table in old):
                regrader.replace(attempt, new)
            before = _verdicts(old)
            for leaf, verdict in _verdicts(new).items():
                if before.get(leaf, verdict) != verdict:
                    changes[before[leaf], verdict] += 1
            problems += len(new["outcomes"])
            trajectories += len(new["trajectories"])
    return RegradeReport(problems, trajectories, dict(changes))


def _verdicts(tables: Tables) -> dict[tuple[str, int, int], str]:
    rows = tables["trajectories"].select(["problem_id", "tree", "leaf_id", "verdict"]).to_pylist()
    return {(row["problem_id"], row["tree"], row["leaf_id"]): row["verdict"] for row in rows}


class Regrader:
    def __init__(self, store: Workspace, grader: Grader) -> None:
        self._store = store
        self._grader = grader
        self._stamp = unique_name()
        with closing(open_problems(store)) as connection, named_errors():
            rows = connection.sql("SELECT problem_id, question, answers FROM problems").fetchall()
        self._problems = {key: (question, golds) for key, question, golds in rows}

    async def relabel(self, tables: Mapping[str, pa.Table]) -> Tables:
        """All four tables, from `outcomes` and `nodes`."""
        nodes = defaultdict(list)
        for row in tables["nodes"].to_pylist():
            nodes[row["problem_id"]].append(row)
        outcomes = tables["outcomes"].to_pylist()
        trees = (self._relabel_tree(row, nodes[row["problem_id"]]) for row in outcomes)
        return concatenate(await asyncio.gather(*trees))

    def replace(self, attempt: Attempt, tables: Tables) -> None:
        note = f"regrades/{self._stamp}.json"
        if not self._store.exists(note):
            versions = {"grader_version": GRADER_VERSION, "stepmine_version": __version__}
            self._store.write_json(note, versions)
        # Clocks differ between machines, and a later regrade must always count as the newer.
        stamp = self._stamp if self._stamp > attempt.regrade else f"{attempt.regrade}+"
        commit(self._store, attempt.round, tables, regrade=stamp)
        retire(self._store, attempt)

    async def _relabel_tree(self, outcome: dict[str, Any], nodes: list[dict[str, Any]]) -> Tables:
        question, golds = self._problems.get(outcome["problem_id"], ("", None))
        golds = golds or outcome["graded_against"]
        reward, trees = gold_reward(self._grader, golds), []
        for index in sorted({row["tree"] for row in nodes}):
            tree, ends = unlabelled_tree(question, (row for row in nodes if row["tree"] == index))
            for leaf in ends:
                tree.backpropagate(leaf, await reward(leaf))
            trees.append(tree)
        problem = Problem(outcome["problem_id"], "", tuple(golds))
        return to_tables(done_rows(outcome["run"], problem, trees, outcome["prompt_tokens"]))
