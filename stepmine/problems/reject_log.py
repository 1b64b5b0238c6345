"""Keep `rejects` up to date when a file is imported again."""

import sys
from collections.abc import Collection

import pyarrow as pa

from stepmine.problems.candidate_buffer import tuples
from stepmine.schemas.problem_tables import REJECTS
from stepmine.store.problem_store import Transaction


class RejectLog:
    """When a file is imported again, adds no reject twice and drops those of rows since mended.

    If the file shares no row with the earlier one of that name, it counts as a different file, and
    the earlier rejects stay.
    """

    def __init__(self, change: Transaction, sources: Collection[str]) -> None:
        self.reread: set[str] = set()
        """The sources that are known to be a version of a file imported before."""
        self._change = change
        self._paths: list[str] = []
        self._earlier: dict[int, str] = {}
        """The source of each earlier reject, by its fingerprint."""
        self._earlier_questions: set[int] = set()
        self._earlier_rows: set[int] = set()
        self._repeated: set[int] = set()
        for path in change.base.files["rejects"]:
            named = change.workspace.read_table(path, ["source"])[0].unique().to_pylist()
            if any(source in sources for source in named):
                rows = change.workspace.read_table(path)
                self._paths.append(path)
                origins = map(sys.intern, rows["source"].to_pylist())
                self._earlier.update(zip(_fingerprints(rows), origins, strict=True))
                self._earlier_questions.update(map(hash, tuples(rows, "source", "problem_id")))
                self._earlier_rows.update(map(hash, tuples(rows, "source", "row", "raw")))

    def saw(self, source: str, problem_id: str) -> None:
        """Note that this import read a question in a source."""
        if hash((source, problem_id)) in self._earlier_questions:
            self.reread.add(source)

    def saw_rows(self, batch: pa.RecordBatch) -> None:
        """Likewise for rows as they are written, which other flags may give another question."""
        for row in tuples(batch, "source", "row", "raw") if self._earlier_rows else ():
            if hash(row) in self._earlier_rows:
                self.reread.add(row[0])

    def unrecorded(self, rejects: pa.Table) -> pa.Table:
        """Those of this import's rejects that the workspace does not hold yet."""
        if not self._earlier:
            return rejects
        fingerprints = _fingerprints(rejects)
        repeated = self._earlier.keys() & fingerprints
        self._repeated |= repeated
        self.reread.update(self._earlier[mark] for mark in repeated)
        return rejects.filter(pa.array([mark not in repeated for mark in fingerprints], pa.bool_()))

    def drop_mended(self) -> None:
        """Remove the earlier rejects of reread files that this import did not give again."""
        missing = self._earlier.keys() - self._repeated
        mended = {mark for mark in missing if self._earlier[mark] in self.reread}
        for path in self._paths if mended else ():
            rows = self._change.workspace.read_table(path)
            keep = [mark not in mended for mark in _fingerprints(rows)]
            if not all(keep):
                self._change.remove("rejects", path)
                self._change.add("rejects", rows.filter(keep))


def _fingerprints(rejects: pa.Table) -> list[int]:
    return list(map(hash, tuples(rejects, *REJECTS.names)))
