"""What the rows of the first release left unsaid.

It compared no programs, so each of its correct trajectories is `uncorroborated` until a regrade.
"""

from collections.abc import Mapping

import pyarrow as pa

from stepmine.schemas.records import Verdict

UNCORROBORATED = "uncorroborated"
"""The flag. A commit record counts it among its totals, unless the first release wrote it."""

UPGRADED_COLUMNS = (
    f"REPLACE (CASE WHEN verdict = '{Verdict.CORRECT}' THEN list_append(flags, '{UNCORROBORATED}') "
    "ELSE flags END AS flags)"
)
"""`upgraded`, as SQL to follow a `*`."""


def is_outdated(table: str, totals: Mapping[str, int]) -> bool:
    return table == "trajectories" and UNCORROBORATED not in totals


def upgraded(table: str, rows: pa.Table, totals: Mapping[str, int]) -> pa.Table:
    if not is_outdated(table, totals):
        return rows
    flags = [
        [*row["flags"], UNCORROBORATED]
        if row["verdict"] == Verdict.CORRECT and UNCORROBORATED not in row["flags"]
        else row["flags"]
        for row in rows.select(["verdict", "flags"]).to_pylist()
    ]
    index, field = rows.schema.get_field_index("flags"), rows.schema.field("flags")
    return rows.set_column(index, field, pa.array(flags, field.type))
