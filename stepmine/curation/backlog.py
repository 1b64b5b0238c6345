"""Which problems a run covers, and which of them it still has to do."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import pyarrow as pa

from stepmine.curation.views import named_errors, open_problems
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import RunSpec
from stepmine.schemas.problem_tables import TRAINABLE
from stepmine.store.attempts import Attempt
from stepmine.store.workspace import Workspace

# An id is a hash, so id order is a fixed random order: any first part of it is a fair sample.
_SCOPE = f"""
CREATE TABLE scope AS
SELECT problem_id FROM problems
WHERE CASE WHEN $role = 'eval' THEN role = 'eval' AND gold_conflict IS NULL ELSE {TRAINABLE} END
    AND answer IS NOT NULL AND ($sets = [] OR list_contains($sets, problem_set))
ORDER BY problem_id LIMIT $limit
"""
_PENDING = """
CREATE TABLE pending AS
SELECT problem_id, problem_id IN (SELECT problem_id FROM failed) AS retry
FROM scope ANTI JOIN done USING (problem_id)
WHERE md5_number_lower(problem_id) % $tasks = $task
"""
_PLAN = """
SELECT problem_id, question, answers, retry FROM problems JOIN pending USING (problem_id)
ORDER BY retry, problem_id
"""


def count_problems(workspace: Workspace, spec: RunSpec, role: str = "train") -> int:
    """How many problems a run covers."""
    with closing(Backlog(workspace, spec, (), role)) as backlog:
        return backlog.problems


class Backlog:
    def __init__(
        self, workspace: Workspace, spec: RunSpec, attempts: Sequence[Attempt], role: str = "train"
    ) -> None:
        self._spec = spec
        self._connection = connection = open_problems(workspace)
        for status in ("done", "failed"):
            ids = [
                each
                for attempt in attempts
                if attempt.status == status
                for each in attempt.problems
            ]
            connection.register(status, pa.table({"problem_id": pa.array(ids, pa.string())}))
        with named_errors():
            connection.execute(
                _SCOPE, {"sets": list(spec.problem_sets), "limit": spec.limit, "role": role}
            )
            connection.execute(_PENDING, {"task": spec.task, "tasks": spec.tasks})
        self.problems = self._count("scope")
        """How many the run covers, over all of its tasks."""
        self.pending = self._count("pending")
        """How many of this task's have no `done` outcome."""

    def check(self) -> None:
        """Refuse a run that names an unknown problem set, or that covers nothing."""
        rows = self._connection.sql("SELECT DISTINCT problem_set FROM problems").fetchall()
        known = sorted(name for (name,) in rows)
        if not known:
            raise UsageError("The workspace has no problems. Add some with `stepmine import FILE`.")
        if unknown := [name for name in self._spec.problem_sets if name not in known]:
            raise UsageError(
                f"run.problem_sets names {unknown[0]}, but the workspace has {', '.join(known)}."
            )
        if not self.problems:
            raise UsageError(
                "No problem can be searched: each lacks an answer, or belongs to an evaluation set "
                "or matches one. Import training problems with `stepmine import FILE`."
            )

    def shards(self) -> Iterator[pa.RecordBatch]:
        """The pending problems. Those that failed before come last, and hold up no others."""
        with named_errors():
            yield from self._connection.sql(_PLAN).to_arrow_reader(self._spec.shard_size)

    def close(self) -> None:
        self._connection.close()

    def _count(self, table: str) -> int:
        return int(self._connection.sql(f"SELECT count(*) FROM {table}").fetchall()[0][0])
