"""Which problems a run covers, and which of them it still has to do."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from stepmine.curation.predicates import problems_where
from stepmine.curation.views import named_errors, open_problems
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import RunSpec
from stepmine.schemas.problem_tables import DETAILS, TRAINABLE
from stepmine.store.attempts import Attempt
from stepmine.store.workspace import Workspace

# An id is a hash, so id order is a fixed random order: any first part of it is a fair sample.
_SCOPE = f"""
CREATE TABLE scope AS
SELECT problem_id FROM problems
WHERE CASE $role
        WHEN 'eval' THEN role = 'eval' AND gold_conflict IS NULL AND misread IS NULL
        WHEN 'train' THEN {TRAINABLE}
        ELSE problem_id IN (SELECT problem_id FROM named)
    END
    AND coalesce((answer IS NOT NULL) = $answered, true)
    AND ($sets = [] OR list_contains($sets, problem_set))
    AND ($takes_all OR problem_id IN (SELECT problem_id FROM meeting))
ORDER BY problem_id LIMIT $limit
"""
_PENDING = """
CREATE TABLE pending AS
SELECT problem_id, problem_id IN (SELECT problem_id FROM failed) AS retry
FROM scope ANTI JOIN done USING (problem_id)
WHERE md5_number_lower(problem_id) % $tasks = $task
"""
_PLAN = f"""
SELECT problem_id, question, answers, retry, family_id, {DETAILS} AS details
FROM problems JOIN pending USING (problem_id) LEFT JOIN named USING (problem_id)
ORDER BY retry, named.place, problem_id
"""


@dataclass(frozen=True)
class Scope:
    """The problems that a run may take, before its job's `run` section narrows them."""

    role: str = "train"
    answered: bool | None = True
    """Those with a gold, those with none, or with None both."""
    named: Sequence[str] | None = None
    """These problems, whatever their role, each once. They are done in this order."""
    again: frozenset[str] = frozenset()
    """Problems to do even if they are done. Their new rows then replace the old."""


def count_problems(workspace: Workspace, spec: RunSpec, scope: Scope) -> int:
    """How many problems a run covers."""
    with closing(Backlog(workspace, spec, (), scope)) as backlog:
        return backlog.problems


class Backlog:
    def __init__(
        self,
        workspace: Workspace,
        spec: RunSpec,
        attempts: Sequence[Attempt],
        scope: Scope,
    ) -> None:
        self._spec = spec
        self._scope = scope
        self._connection = connection = open_problems(workspace)
        for status in ("done", "failed"):
            ids = [
                each
                for attempt in attempts
                if attempt.status == status
                for each in attempt.problems
                if each not in scope.again
            ]
            self._register(status, ids)
        self._register("named", scope.named or [])
        self._register("meeting", problems_where(workspace, spec.where) if spec.where else [])
        wanted = {"role": scope.role if scope.named is None else "", "answered": scope.answered}
        narrowed = {"sets": list(spec.problem_sets), "takes_all": not spec.where}
        with named_errors():
            connection.execute(_SCOPE, wanted | narrowed | {"limit": spec.limit})
            connection.execute(_PENDING, {"task": spec.task, "tasks": spec.tasks})
        self.problems = self._count("scope")
        """How many the run covers, over all of its tasks."""
        self.size = self._count(
            "(FROM scope UNION SELECT problem_id FROM (FROM done UNION FROM failed))"
        )
        """With those that earlier calls did, under another limit or condition."""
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
        if not self.problems and self._spec.where:
            raise UsageError(
                f"run.where takes {self._count('meeting'):,} problems, and this run can use none. "
                f"Its condition is: {self._spec.where}"
            )
        if not self.problems:
            raise UsageError(_why_empty(self._scope))

    def questions(self, most: int) -> list[str]:
        """A random sample of the run's questions, whether they are done or not."""
        query = (
            "SELECT question FROM problems SEMI JOIN scope USING (problem_id) ORDER BY problem_id"
        )
        with named_errors():
            return [text for (text,) in self._connection.sql(query).limit(most).fetchall()]

    def shards(self) -> Iterator[pa.RecordBatch]:
        """The pending problems. Those that failed before come last, and hold up no others."""
        with named_errors():
            yield from self._connection.sql(_PLAN).to_arrow_reader(self._spec.shard_size)

    def close(self) -> None:
        self._connection.close()

    def _register(self, table: str, ids: Sequence[str]) -> None:
        places = pa.array(range(len(ids)), pa.int64())
        rows = pa.table({"problem_id": pa.array(ids, pa.string()), "place": places})
        self._connection.register(table, rows)

    def _count(self, table: str) -> int:
        return int(self._connection.sql(f"SELECT count(*) FROM {table}").fetchall()[0][0])


def _why_empty(scope: Scope) -> str:
    if scope.named is not None:
        return "None of the chosen problems has a gold and is in run.problem_sets."
    if scope.role == "eval":
        return (
            "There is no evaluation problem with a gold. Add some with "
            "`stepmine import FILE --role eval`, or set evaluate.role to train."
        )
    if not scope.answered:
        return (
            "search.strategy mutual labels the training problems that have no gold, and there are "
            "none. Add some with `stepmine import FILE --no-answers`."
        )
    return (
        "No problem can be searched: each lacks an answer, or belongs to an evaluation set or "
        "matches one. Import training problems with `stepmine import FILE`; for those with no "
        "answer, set search.strategy to mutual."
    )
