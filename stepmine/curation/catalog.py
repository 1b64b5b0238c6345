"""Everything that a query can name: the tables, the views on them, and the `searched` macro."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from stepmine.curation.recipe import SEARCHED, load_recipe
from stepmine.curation.results import RESULT_VIEWS, create_result_views
from stepmine.curation.selection import kept_query
from stepmine.curation.views import RESULTS, Connection, named_errors, open_tables
from stepmine.schemas.columns import column, table
from stepmine.schemas.errors import StorageError, UsageError, is_disk_full
from stepmine.schemas.problem_tables import PROBLEM_TABLES, PROBLEMS
from stepmine.store.workspace import Workspace

_RECIPE_VIEWS = {
    "sft": table(
        "One row per trajectory that the default `sft` recipe takes, in each round.",
        *RESULTS["trajectories"],
        PROBLEMS.field("question"),
        column("rank", pa.int64(), "Its place among the problem's examples; 1 is the best."),
    ),
    "ppm": table(
        "One row per pair that the default `ppm` recipe takes, in each round.",
        *RESULTS["pairs"],
        PROBLEMS.field("question"),
    ),
}

VIEWS: dict[str, pa.Schema] = PROBLEM_TABLES | RESULTS | _RECIPE_VIEWS | RESULT_VIEWS
"""Each view's documented columns."""


def description(item: pa.Schema | pa.Field) -> str:
    return str(item.metadata[b"doc"].decode())


@named_errors()
def open_catalog(
    workspace: Workspace,
    round: int | None = None,
    up_to: int | None = None,
    verify: Collection[str] = (),
) -> Connection:
    """A connection with every view, as committed at this moment, of one round or of all."""

    def add_views(connection: Connection, filled: Collection[str]) -> None:
        create_result_views(connection, workspace, has_opinions="opinions" in filled)
        connection.execute(SEARCHED)
        for name in _RECIPE_VIEWS:
            recipe = load_recipe(name).bind({"per_round": True})
            connection.execute(f"CREATE VIEW {name} AS {kept_query(*recipe.queries)}")

    return open_tables(workspace, round, up_to, verify, add_views)


@contextmanager
def query_errors(subject: str = "The query") -> Iterator[None]:
    """Turn DuckDB's complaints about a user's SQL into errors with no traceback."""
    try:
        with named_errors():
            yield
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except BrokenPipeError:
        raise
    except duckdb.OutOfMemoryException as error:
        cause = str(error).splitlines()[0]
        raise StorageError(
            f"{subject} ran out of memory or of room to spill. {cause}\n"
            "Allow it more memory, or point TMPDIR at a larger disk."
        ) from error
    except (duckdb.Error, pa.ArrowException, OSError) as error:  # A stream raises as Arrow.
        if is_disk_full(error):
            raise
        is_unknown = isinstance(error, duckdb.CatalogException | duckdb.BinderException)
        hint = "\n`stepmine sql --views` lists the views and their columns." if is_unknown else ""
        raise UsageError(f"{subject} failed. {str(error).strip()}{hint}") from error
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt) or str(error) == "Query interrupted":
            raise KeyboardInterrupt from error
        raise
