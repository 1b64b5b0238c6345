"""What a problem's rows of `retrievals` add to its other rows."""

from collections.abc import Sequence

from stepmine.schemas.records import Row, Rows


def passages_of(retrievals: Sequence[Row]) -> list[str]:
    ordered = sorted(retrievals, key=lambda row: row["hop"])
    return [text for row in ordered for text in row["passages"]]


def with_retrievals(rows: Rows, retrievals: Sequence[Row], states: Sequence[Row] = ()) -> Rows:
    """Store them under the problem's key, and charge it for its drafts."""
    (outcome,) = rows["outcomes"]
    key = {name: outcome[name] for name in ("run", "problem_id")}
    drafted = sum(row["generated_tokens"] for row in retrievals)
    for row in (outcome, *rows.get("curves", ())):
        row["generated_tokens"] += drafted
    added = {"retrievals": retrievals, "states": states}
    return rows | {table: [row | key for row in own] for table, own in added.items() if own}
