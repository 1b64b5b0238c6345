"""Reading back what a run stored for single problems."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from stepmine.schemas.records import Rows
from stepmine.schemas.result_tables import SOURCE_TABLES
from stepmine.store.attempts import read_attempts, read_rows, superseded
from stepmine.store.workspace import Workspace


def by_problem(tables: Mapping[str, pa.Table]) -> dict[str, Rows]:
    """The rows that each problem's other rows can be made from."""
    problems: dict[str, Rows] = defaultdict(dict)
    for name in SOURCE_TABLES:
        for row in tables[name].to_pylist() if name in tables else ():
            problems[row["problem_id"]].setdefault(name, []).append(row)
    return dict(problems)


class StoredRun:
    """Problems are asked for in about the order of their commits."""

    def __init__(self, workspace: Workspace, round: int, run: str) -> None:
        self._workspace = workspace
        attempts = [a for a in read_attempts(workspace, round) if a.run == run]
        lost = superseded(attempts)
        self._attempts = {attempt.name: attempt for attempt in attempts}
        self.homes = {
            problem_id: attempt.name
            for attempt in attempts
            for problem_id in attempt.problems
            if attempt.status == "done" and problem_id not in lost.get(attempt.name, ())
        }
        """The attempt that counts for each problem that is done."""
        self._reading = threading.Lock()
        self._recent = lru_cache(maxsize=4)(self._read)

    def rows(self, problem_id: str) -> Rows:
        """Its trajectories, and the rows that those were made from."""
        with self._reading:  # Or each waiting thread would read the same files.
            tables = self._recent(self.homes[problem_id])
        return {
            name: table.filter(pc.equal(table["problem_id"], problem_id)).to_pylist()
            for name, table in tables.items()
        }

    def _read(self, name: str) -> dict[str, pa.Table]:
        attempt = self._attempts[name]
        tables = attempt.files.keys() & {*SOURCE_TABLES, "trajectories"}
        return {table: read_rows(self._workspace, attempt, table) for table in tables}
