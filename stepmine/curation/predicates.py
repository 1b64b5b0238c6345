"""The problems that a user's SQL condition takes."""

import duckdb

from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.schemas.errors import UsageError
from stepmine.store.workspace import Workspace


def problems_where(workspace: Workspace, condition: str) -> list[str]:
    """`condition` is one expression on a row of `problems`. Its subqueries may read any view."""
    with open_catalog(workspace) as connection, query_errors("The condition in run.where"):
        problems, taken = connection.view("problems"), duckdb.SQLExpression(condition)
        # DuckDB would take any number but 0 for true.
        if (types := problems.select(taken).types) != ["BOOLEAN"]:
            raise UsageError(
                f"run.where must be true or false for each problem, but it gives {types[0]}. "
                "Write a condition, such as: problem_set = 'math' AND length(question) < 500"
            )
        return [key for (key,) in problems.filter(taken).select("problem_id").fetchall()]
