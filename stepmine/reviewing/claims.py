"""What a recipe's rows say of the steps in them. A review checks that, and an audit measures it."""

from stepmine.curation.recipe import Recipe
from stepmine.curation.scope import only_run
from stepmine.curation.selection import columns_of, select
from stepmine.curation.views import Connection, quote
from stepmine.schemas.errors import UsageError

_TREE = ("round", "run", "problem_id", "tree")
_PAIR = ("kind", "chosen_id", "rejected_id")


def _claim(node: str, right: str, wrong: str, by_gold: str = "false") -> str:
    return (
        f"{{node_id: {node}, right_steps: ({right})::INTEGER, has_error: {wrong}, "
        f"by_gold: {by_gold}}}"
    )


_ALL = "NULL"
_RIGHT = _claim("leaf_id", _ALL, "false")
_CHOSEN = _claim("chosen_id", _ALL, "false")
_REJECTED = _claim("rejected_id", "0", "true", by_gold="kind = 'final'")
_STEP_LABELS = _claim("leaf_id", "list_position(labels, false) - 1", "list_contains(labels, false)")
_OUTCOME = _claim("leaf_id", "CASE WHEN NOT label THEN 0 END", "NOT label", by_gold="NOT label")


def claims_query(connection: Connection, recipe: Recipe, run: str) -> str:
    """A query for the keys of the recipe's rows in a run, with their `claims`.

    A claim is about the steps that lead to `node_id`: that the first `right_steps` of them are
    right, or all if that is null; and whether one `has_error`, which with `is_located` is the next.
    An error that is known `by_gold` needs no second opinion. The query is valid until the next.
    """
    only_run(connection, run)
    columns = set(columns_of(connection, recipe))
    if not columns.issuperset(_TREE) or not ("leaf_id" in columns or columns.issuperset(_PAIR)):
        raise UsageError(
            f"The rows of {recipe.name} are no solutions or pairs. They need the columns "
            f"{', '.join(_TREE)}, and either leaf_id or {', '.join(_PAIR)}."
        )
    keys, where = "leaf_id", f"run = {quote(run)}"
    if columns.issuperset(_PAIR):
        keys, claims = ", ".join(_PAIR), f"{_CHOSEN}, {_REJECTED}"
        where += " AND contrast <> 'thinking'" * ("contrast" in columns)  # No one judges that.
    else:
        claims = _STEP_LABELS if "labels" in columns else _OUTCOME if "label" in columns else _RIGHT
    return (
        f"SELECT problem_id, tree, {keys}, [{claims}] AS claims, "
        f"{'labels' in columns} AS is_located "
        f"FROM (\n{select(connection, recipe)[0]}\n) WHERE {where}"
    )
