"""Reading back what a run stored for single problems."""

import threading
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from stepmine.schemas.errors import StorageError
from stepmine.schemas.records import Rows
from stepmine.schemas.result_tables import SOURCE_TABLES
from stepmine.store.attempts import Attempt, current, read_attempts, superseded
from stepmine.store.parts import PartedFile, Tables
from stepmine.store.workspace import Workspace


def by_problem(tables: Tables) -> dict[str, Rows]:
    """The rows that each problem's other rows can be made from."""
    problems: dict[str, Rows] = defaultdict(dict)
    for name in SOURCE_TABLES:
        for row in tables[name].to_pylist() if name in tables else ():
            problems[row["problem_id"]].setdefault(name, []).append(row)
    return dict(problems)


class StoredRun:
    """A run as it is committed now. Problems are asked for in about the order of their commits."""

    def __init__(self, workspace: Workspace, round: int, run: str) -> None:
        self._workspace, self._round, self._run = workspace, round, run
        self._find_homes()
        self.problems = self._homes.keys()
        """Those that are done, in the order of their commits."""
        self._reading = threading.Lock()
        self._part_ends = cache(self._read_part_ends)
        self._recent = lru_cache(maxsize=4)(self._read_part)

    def rows(self, problem_id: str) -> Rows:
        """Its trajectories, and the rows that those were made from."""
        with self._reading:  # Or each waiting thread would read the same files.
            tables = self._part_with(problem_id)
        return {
            name: table.filter(pc.equal(table["problem_id"], problem_id)).to_pylist()
            for name, table in tables.items()
        }

    def _find_homes(self) -> None:
        attempts = [a for a in read_attempts(self._workspace, self._round) if a.run == self._run]
        lost = superseded(attempts)
        self._attempts = {attempt.name: attempt for attempt in attempts}
        self._homes = {
            problem_id: (attempt.name, place)
            for attempt in attempts
            for place, problem_id in enumerate(attempt.problems)
            if attempt.status == "done" and problem_id not in lost.get(attempt.name, ())
        }

    def _part_with(self, problem_id: str) -> Tables:
        while True:
            name, place = self._homes[problem_id]
            try:
                return self._recent(name, bisect_right(self._part_ends(name), place))
            except StorageError:
                self._find_homes()  # A compaction may have moved it.
                if self._homes.get(problem_id, (name, place))[0] == name:
                    raise

    def _read_part_ends(self, name: str) -> list[int]:
        attempt = self._attempts[name]
        data = self._workspace.read_checked(attempt.path("outcomes"), attempt.files["outcomes"])
        return list(accumulate(PartedFile(data).lengths()))

    def _read_part(self, name: str, index: int) -> Tables:
        attempt = self._attempts[name]
        tables = attempt.files.keys() & {*SOURCE_TABLES, "trajectories"}
        return {t: current(attempt, t, self._read(attempt, t, index)) for t in tables}

    def _read(self, attempt: Attempt, table: str, index: int) -> pa.Table:
        """Of a file with several parts, one is read, and tested by Parquet's own checksums."""
        path, expected = attempt.path(table), attempt.files[table]
        if len(self._part_ends(attempt.name)) > 1:
            with suppress(StorageError, ValueError), self._workspace.reader(path) as file:
                return PartedFile(file).part(index)
        return PartedFile(self._workspace.read_checked(path, expected)).part(index)
