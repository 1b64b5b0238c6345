"""A query's rows as plain data."""

from typing import Any

from stepmine.curation.views import Connection

Record = dict[str, Any]


def records(connection: Connection, query: str, **parameters: object) -> list[Record]:
    cursor = connection.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
