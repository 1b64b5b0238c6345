"""Which runs a recipe reads."""

from stepmine.curation.views import Connection, quote
from stepmine.schemas.errors import UsageError

SOURCE_RUNS = "SELECT DISTINCT round, run FROM searched(0) WHERE run <> 'consensus-' || round"
"""The runs that stand behind rows which name none."""


def only_run(connection: Connection, run: str) -> None:
    """From now on `searched` gives this run alone, even if it is a pilot or an evaluation."""
    query = "SELECT DISTINCT run FROM outcomes WHERE rollouts IS NOT NULL ORDER BY ALL"
    known = [name for (name,) in connection.sql(query).fetchall()]
    if run not in known:
        others = f"Name one of {', '.join(known)}." if known else "No run has any."
        raise UsageError(f"There are no trees of a run {run}. {others}")
    connection.execute(f"SET VARIABLE only_run = {quote(run)}")
