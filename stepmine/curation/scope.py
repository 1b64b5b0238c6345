"""Which runs a recipe reads."""

from collections.abc import Collection

from stepmine.curation.views import Connection, quote
from stepmine.schemas.errors import UsageError
from stepmine.schemas.result_tables import RESULT_TABLES

SOURCE_RUNS = """
SELECT DISTINCT round, run FROM searched(0) WHERE NOT starts_with(run, 'consensus-')
"""
"""The runs that stand behind rows which name none."""


def only_run(connection: Connection, run: str) -> None:
    """From now on `searched` gives this run alone, even a named run, a pilot or an evaluation."""
    query = "SELECT DISTINCT run FROM outcomes WHERE rollouts IS NOT NULL ORDER BY ALL"
    known = [name for (name,) in connection.sql(query).fetchall()]
    if run not in known:
        others = f"Name one of {', '.join(known)}." if known else "No run has any."
        raise UsageError(f"There are no trees of a run {run}. {others}")
    read_run(connection, run)


def read_run(connection: Connection, run: str | None) -> None:
    """The same with no check. With None, `searched` is as it was at first."""
    connection.execute(f"SET VARIABLE only_run = {quote(run) if run else 'NULL'}")


def narrow(connection: Connection, round: int, run: str, condition: str = "true") -> None:
    """Until the next call, the result views show only one run's rows that meet a condition.

    Temporary views shadow the whole ones.
    """
    for table, schema in RESULT_TABLES.items():
        owner = "source_run" if "source_run" in schema.names else "run"  # Notes go with the trees.
        connection.execute(
            f"CREATE OR REPLACE TEMP VIEW {table} AS FROM memory.main.{table} "
            f"WHERE round = {round:d} AND {owner} = {quote(run)} AND ({condition})"
        )


def narrow_to_problems(connection: Connection, problem_ids: Collection[str]) -> None:
    """Likewise, but every run's rows of a few problems.

    They are read into memory once, since a query opens every file however few rows it wants.
    """
    listed = ", ".join(map(quote, problem_ids)) or "NULL"
    for table in RESULT_TABLES.keys() - {"states"}:
        rows = f"FROM memory.main.{table} WHERE problem_id IN ({listed})"
        connection.execute(f"CREATE OR REPLACE TEMP TABLE copied_{table} AS {rows}")
        connection.execute(f"CREATE OR REPLACE TEMP VIEW {table} AS FROM copied_{table}")
