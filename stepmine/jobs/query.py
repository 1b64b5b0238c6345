"""Querying a workspace."""

import duckdb
import pyarrow as pa

from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.workspace import Workspace


def connect(*, workspace: Location = DEFAULT_WORKSPACE) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB connection with the workspace's views.

    They show what was committed when it was opened. Connect again to see newer results.
    """
    return open_catalog(Workspace.open(workspace))


def sql(query: str, *, workspace: Location = DEFAULT_WORKSPACE) -> pa.Table:
    """Run one or more statements, and return all rows of the last."""
    with connect(workspace=workspace) as connection, query_errors():
        result = connection.sql(query)
        return pa.table({}) if result is None else result.to_arrow_table()
