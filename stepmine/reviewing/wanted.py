"""Which solutions a review still has to look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from stepmine.curation.recipe import Recipe, load_recipe
from stepmine.curation.views import Connection, quote
from stepmine.reviewing.claims import claims_query
from stepmine.schemas.errors import UsageError
from stepmine.schemas.review_spec import ReviewSpec
from stepmine.schemas.review_tables import RIGHT
from stepmine.store.workspace import parquet_bytes

_ALL = "SELECT problem_id, tree, leaf_id FROM trajectories WHERE run = {run}"
_DOUBTFUL = """
SELECT problem_id, tree, leaf_id
FROM trajectories LEFT JOIN first_errors USING (round, run, problem_id, tree, leaf_id)
WHERE run = {run} AND CASE WHEN verdict = 'correct' THEN len(flags) > 0 ELSE first_error IS NULL END
"""
_KEPT = """
SELECT problem_id, tree, claim.node_id FROM (SELECT *, unnest(claims) AS claim FROM ({claims}))
WHERE NOT claim.by_gold
"""
_OPEN = f"""
WITH own AS (
    SELECT problem_id, tree, list(node_id) FILTER (score < {RIGHT}) AS wrong,
        list(node_id) FILTER (score IS NOT NULL OR NOT {{retry}}) AS settled
    FROM internal.current_opinions WHERE run = {{review_run}} GROUP BY ALL
), closed AS (
    SELECT problem_id, tree, node_id
    FROM ends JOIN own USING (problem_id, tree)
    JOIN (FROM trajectories WHERE run = {{run}}) USING (problem_id, tree)
    WHERE list_contains(node_ids, node_id) AND (list_contains(settled, node_id)
        OR list_has_any(wrong, node_ids[:list_position(node_ids, node_id)]))
)
SELECT problem_id, list(DISTINCT [tree, node_id]) AS ends
FROM ends ANTI JOIN closed USING (problem_id, tree, node_id) GROUP BY ALL
"""


@dataclass(frozen=True)
class Wanted:
    """The last step of each solution. It travels to every worker, and so is compressed."""

    packed: bytes

    @classmethod
    def find(cls, connection: Connection, spec: ReviewSpec, run: str, review_run: str) -> Self:
        """Those that `spec` chooses in `run`, less those that `review_run` has dealt with."""
        connection.execute("CREATE TEMP TABLE ends (problem_id VARCHAR, tree INT, node_id INT)")
        if spec.solutions == "kept":
            for recipe in recipes_of(spec):
                claims = claims_query(connection, recipe, run)
                connection.execute(f"INSERT INTO ends {_KEPT.format(claims=claims)}")
        else:
            query = _ALL if spec.solutions == "all" else _DOUBTFUL
            connection.execute(f"INSERT INTO ends {query.format(run=quote(run))}")
        query = _OPEN.format(run=quote(run), review_run=quote(review_run), retry=spec.retry)
        return cls(parquet_bytes(connection.sql(query).to_arrow_table()))

    @cached_property
    def problems(self) -> dict[str, int]:
        """Each problem that has any, with its row."""
        return {key: row for row, key in enumerate(self._table["problem_id"].to_pylist())}

    def ends(self, problem_id: str) -> Sequence[Sequence[int]]:
        """Each as its tree and its node."""
        row = self.problems.get(problem_id)
        return [] if row is None else list(self._table["ends"][row].as_py())

    @cached_property
    def _table(self) -> pa.Table:
        return pq.read_table(pa.BufferReader(self.packed))

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self.packed,)  # Without what has been unpacked.


def recipes_of(spec: ReviewSpec) -> list[Recipe]:
    """Each takes those of `review.parameters` that it has."""
    values = dict(spec.parameters)
    if values.get("reviews") == "agree":  # Or only what has been reviewed would be kept.
        values["reviews"] = "veto"
    recipes = list(map(load_recipe, spec.recipes))
    for name in values.keys() - {name for recipe in recipes for name in recipe.parameters}:
        raise UsageError(
            f"review.parameters sets {name}, which is no parameter of "
            f"{' or '.join(recipe.name for recipe in recipes)}."
        )
    return [r.bind({key: values[key] for key in values.keys() & r.parameters}) for r in recipes]
