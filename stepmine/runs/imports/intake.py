"""From the rows of some files to stored problems, each with what was recorded for it."""

import sqlite3
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stepmine.curation.views import named_errors, open_problems
from stepmine.problems.candidate_buffer import CandidateBuffer
from stepmine.problems.candidates import Candidate
from stepmine.problems.importer import ImportRequest, with_progress
from stepmine.problems.rows import Reason
from stepmine.schemas.errors import StorageError
from stepmine.schemas.problem_tables import DETAILS, TRAINABLE
from stepmine.schemas.protocols import Task
from stepmine.schemas.records import Problem
from stepmine.store.workspace import Workspace

_REFUSALS = {
    Reason.CONFLICT: "its gold differs from another row's for the same question",
    Reason.CONTAMINATED: "it is an evaluation problem, or matches one",
    Reason.NO_ANSWER: "the workspace holds this problem without a gold",
}
_TABLES = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE items (problem_id TEXT, source TEXT, row INTEGER, payload BLOB);
CREATE INDEX by_problem ON items (problem_id);
CREATE TABLE problems (
    problem_id TEXT PRIMARY KEY, question TEXT, golds TEXT, details TEXT, refusal TEXT
);
"""
_BETWEEN_GOLDS = "\0"
"""No gold holds it."""

Read = tuple[Candidate, Sequence[bytes]]
"""A row, and the trees or solutions in it. A rejected row has one, maybe empty, for each lost."""


class Item(NamedTuple):
    """A tree or a solution, in a form that only its importer knows."""

    source: str
    row: int
    payload: bytes


@dataclass
class Skipped:
    """What gave no tree or solution, by reason."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    unit: str = "row"

    def add(self, reason: str, source: str, row: int, detail: str, count: int = 1) -> None:
        self.counts[str(reason)] += count
        self.examples.setdefault(str(reason), f"{source} {self.unit} {row}: {detail}")


class Intake:
    """Keeps what was read on a local disk, so that memory does not grow with the files."""

    def __init__(self, folder: Path, rows: Iterable[Read], skipped: Skipped) -> None:
        self.skipped = skipped
        self.changes = Counter[str]()
        """How many earlier problems `commit_problems` changed, by column."""
        # It is read by the event loop's thread, which in a notebook is not the caller's.
        self._spool = sqlite3.connect(folder / "items", check_same_thread=False)
        self._spool.executescript(_TABLES)
        self._candidates = CandidateBuffer(folder / "candidates", with_progress(self._keep(rows)))

    def close(self) -> None:
        self._spool.close()

    def _keep(self, rows: Iterable[Read]) -> Iterator[Candidate]:
        for row, payloads in rows:
            if row.reason:
                self.skipped.add(row.reason, row.source, row.row, str(row.detail), len(payloads))
            else:
                values = ((row.problem_id, row.source, row.row, each) for each in payloads)
                self._spool.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", values)
            yield row

    @named_errors()
    def commit_problems(
        self, store: Workspace, request: ImportRequest, task: Task, expected: Collection[str] = ()
    ) -> list[str]:
        """Import the problems. Returns the ids of those that may have a tree, in the files' order.

        Evaluation problems may only if they are imported as such.
        """
        self.changes = request.commit(store, self._candidates, task, expected).changes
        query = f"""
            SELECT problem_id, question, array_to_string(answers, chr(0)), {DETAILS}, CASE
                WHEN gold_conflict IS NOT NULL THEN '{Reason.CONFLICT}'
                WHEN NOT ({TRAINABLE} OR {request.role == "eval"}) THEN '{Reason.CONTAMINATED}'
                WHEN answer IS NULL THEN '{Reason.NO_ANSWER}' END
            FROM problems
        """
        with open_problems(store) as connection:
            rows = connection.execute(query)
            while batch := rows.fetchmany(4096):
                self._spool.executemany("INSERT INTO problems VALUES (?, ?, ?, ?, ?)", batch)
        # The only sound rows that the problem store leaves out are contaminated ones.
        groups = self._spool.execute(f"""
            SELECT problem_id, iif(question IS NULL, '{Reason.CONTAMINATED}', refusal),
                source, row, count(*), min(items.rowid) AS first
            FROM items LEFT JOIN problems USING (problem_id) GROUP BY problem_id ORDER BY first
        """)
        taken = []
        for key, refusal, source, row, count, _ in groups:
            if refusal:
                self.skipped.add(refusal, source, row, _REFUSALS[refusal], count)
            else:
                taken.append(key)
        return taken

    def problem(self, key: str) -> Problem:
        query = "SELECT question, golds, details FROM problems WHERE problem_id = ?"
        question, golds, details = self._spool.execute(query, [key]).fetchone()
        return Problem(key, question, tuple(golds.split(_BETWEEN_GOLDS)), details=details)

    def items(self, key: str) -> Iterator[Item]:
        """A problem's own, in the files' order."""
        query = "SELECT source, row, payload FROM items WHERE problem_id = ? ORDER BY rowid"
        return map(Item._make, self._spool.execute(query, [key]))


@contextmanager
def take_in(rows: Iterable[Read], unit: str = "row") -> Iterator[Intake]:
    """Read every row before the workspace is touched, so that a bad file changes nothing."""
    with tempfile.TemporaryDirectory(prefix="stepmine-") as folder:
        try:
            with closing(Intake(Path(folder), rows, Skipped(unit=unit))) as intake:
                yield intake
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"Cannot write in {folder}: {error}. Set TMPDIR to a folder with more room."
            ) from error
