"""Restricting queries and recipes to part of a workspace."""

from typing import Any

from stepmine.curation.views import Connection, quote
from stepmine.schemas.result_tables import RESULT_TABLES

Record = dict[str, Any]


def narrow(
    connection: Connection, round: int, run: str, condition: str = "true", *, copy: bool = False
) -> None:
    """Until the next call, the result views show only one run's rows that meet a condition.

    Temporary views shadow the whole ones. With `copy` the rows are read into memory once, since a
    query opens every file of the round however few rows it wants.
    """
    for table, schema in RESULT_TABLES.items():
        owner = "source_run" if "source_run" in schema.names else "run"  # Notes go with the trees.
        rows = (
            f"FROM memory.main.{table} "
            f"WHERE round = {round:d} AND {owner} = {quote(run)} AND ({condition})"
        )
        if copy:
            connection.execute(f"CREATE OR REPLACE TEMP TABLE copied_{table} AS {rows}")
            rows = f"FROM copied_{table}"
        connection.execute(f"CREATE OR REPLACE TEMP VIEW {table} AS {rows}")


def records(connection: Connection, query: str, **parameters: object) -> list[Record]:
    cursor = connection.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
