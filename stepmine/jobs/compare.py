"""Comparing two runs on the problems that both have done."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.curation.recipe import load_recipe
from stepmine.curation.scope import narrow, read_run
from stepmine.curation.selection import kept_query
from stepmine.curation.views import Connection, quote
from stepmine.runs.manifest import differences
from stepmine.runs.paired import Paired, paired_rate, paired_share
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.manifests import find_manifest
from stepmine.store.run_keys import RunKey, find_run, spelt
from stepmine.store.workspace import Workspace

FEWEST_SHARED = 5

_SHARED = """
CREATE TEMP TABLE shared AS
SELECT problem_id, a.status = 'done' AND b.status = 'done' AS is_done,
    list_sort(a.graded_against) IS NOT DISTINCT FROM list_sort(b.graded_against) AS has_one_gold,
    a.status = 'failed' AS first_failed, b.status = 'failed' AS second_failed
FROM (FROM outcomes WHERE {}) a JOIN (FROM outcomes WHERE {}) b USING (problem_id)
"""
_LEFT_OUT = """
SELECT count(*) FILTER (first_failed), count(*) FILTER (second_failed),
    count(*) FILTER (is_done AND NOT has_one_gold), count(*) FILTER (is_done AND has_one_gold)
FROM shared
"""
_COMPARED = "problem_id IN (SELECT problem_id FROM shared WHERE is_done AND has_one_gold)"
_PER_PROBLEM = """
SELECT (correct_leaves > 0)::DOUBLE AS solved, coalesce(generated_tokens, 0) AS generated,
    coalesce(prompt_tokens, 0) AS prompt, coalesce(sft, 0) AS sft, coalesce(ppm, 0) AS ppm,
    coalesce(accuracy, 'nan') AS accuracy
FROM outcomes
LEFT JOIN (SELECT problem_id, count(*) AS sft FROM ({sft}) GROUP BY ALL) USING (problem_id)
LEFT JOIN (SELECT problem_id, count(*) AS ppm FROM ({ppm}) GROUP BY ALL) USING (problem_id)
LEFT JOIN (
    SELECT problem_id, avg(accuracy) AS accuracy
    FROM curves SEMI JOIN (FROM internal.runs WHERE kind <> 'consensus')
        USING (round, run, selector, n)
    GROUP BY ALL
) USING (problem_id)
ORDER BY problem_id
"""
_RATES = {
    "sft rows a problem": ("sft", "problems"),
    "ppm rows a problem": ("ppm", "problems"),
    "Tokens a problem": ("generated", "problems"),
    "Tokens a solved problem": ("generated", "solved"),
    "Tokens an sft row": ("generated", "sft"),
    "Tokens a ppm row": ("generated", "ppm"),
    "Prompt tokens a problem": ("prompt", "problems"),
}


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    problems: int
    """Those that are done in both, against the same golds. All figures are of these."""
    solved_only_by: tuple[int, int]
    failed: tuple[int, int]
    """Shared problems that are left out because they failed, in the first run and in the second."""
    other_golds: int
    """Shared problems that are left out because the two runs were graded against other golds."""
    settings: Mapping[str, tuple[Any, Any]]
    """Those that differ."""
    figures: tuple[Paired, ...]


def compare_runs(first: str, second: str, *, workspace: Location = DEFAULT_WORKSPACE) -> Comparison:
    """How many problems each run solves, how many rows the default recipes take, and the cost.

    Two evaluations are compared by their accuracy too. A run is named as for `discard_run`.
    """
    store = Workspace.open(workspace)
    with open_catalog(store) as connection, query_errors("The comparison"):
        query = "SELECT DISTINCT round, run FROM outcomes WHERE rollouts IS NOT NULL"
        known = connection.sql(query).fetchall()
        keys = [find_run(name, known, "With trees, the workspace") for name in (first, second)]
        if keys[0] == keys[1]:
            raise UsageError(f"That is {first} twice. Name two runs.")
        conditions = (f"round = {round} AND run = {quote(run)}" for round, run in keys)
        connection.execute(_SHARED.format(*conditions))
        ((*failed, other_golds, problems),) = connection.sql(_LEFT_OUT).fetchall()
        if problems < FEWEST_SHARED:
            stale = f" {other_golds:,} more differ in their golds: run `stepmine regrade`."
            raise UsageError(
                f"{first} and {second} have {problems} finished problems in common, and a "
                f"comparison needs {FEWEST_SHARED}.{stale if other_golds else ''}"
            )
        manifests = [find_manifest(store, *key) for key in keys]
        has_no_golds = any(each and each["kind"] == "consensus" for each in manifests)
        sources = ["gold", "consensus"] if has_no_golds else ["gold"]
        one, other = (_per_problem(connection, key, sources) for key in keys)
    values = {name: np.array([one[name], other[name]], float) for name in one}
    values["problems"] = np.ones((2, problems))
    solved = "Labelled by consensus" if has_no_golds else "Solved"
    figures: list[Paired | None] = [paired_share(solved, *values["solved"])]
    if not np.isnan(values["accuracy"]).any():
        figures.insert(0, paired_share("Accuracy", *values["accuracy"]))
    for name, (top, bottom) in _RATES.items():
        # Imported trees have no token counts, which is not to say that they were free.
        if top in ("sft", "ppm") or values[top].any(axis=1).all():
            figures.append(paired_rate(name, values[top], values[bottom]))
    gains = values["solved"][1] - values["solved"][0]
    return Comparison(
        first=spelt(keys[0], known),
        second=spelt(keys[1], known),
        problems=problems,
        solved_only_by=(int((gains < 0).sum()), int((gains > 0).sum())),
        failed=(failed[0], failed[1]),
        other_golds=other_golds,
        settings=differences(*manifests),
        figures=tuple(filter(None, figures)),
    )


def _per_problem(connection: Connection, key: RunKey, sources: list[str]) -> Mapping[str, Any]:
    narrow(connection, *key, _COMPARED)
    read_run(connection, key[1])
    recipes = (load_recipe(name).bind({"label_sources": sources}) for name in ("sft", "ppm"))
    kept = {each.name: kept_query(each.queries[0]) for each in recipes}
    return connection.sql(_PER_PROBLEM.format(**kept)).fetchnumpy()
