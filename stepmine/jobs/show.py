"""One problem's tree, as text."""

from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.curation.views import quote
from stepmine.report.lookup import find_problems
from stepmine.report.text import TreeText
from stepmine.report.trees import TreeReader
from stepmine.schemas.errors import UsageError
from stepmine.schemas.inert import plain
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.manifests import find_manifest
from stepmine.store.run_keys import find_run, spelt
from stepmine.store.workspace import Workspace

_WITH_TREES = "outcomes WHERE status = 'done' AND rollouts IS NOT NULL"
_RUNS = f"""
SELECT round, run FROM {_WITH_TREES} AND problem_id = $problem
ORDER BY run <> 'round-' || round, starts_with(run, 'pilot-'), round DESC, run
"""


def show(
    problem: str,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    run: str | None = None,
    tree: int = 0,
    step: int | None = None,
    every_step: bool = False,
    width: int = 100,
) -> str:
    """A problem's tree with its Q-values and pairs, or with `step` the path to that node in full.

    `problem` is the start of an id, or words of the question. `run` is by default the latest round
    that has the problem. `every_step` adds the dropped and unvisited steps.
    """
    store = Workspace.open(workspace)
    with open_catalog(store) as connection, query_errors("The tree"):
        known = connection.sql(f"SELECT DISTINCT round, run FROM {_WITH_TREES}").fetchall()
        if not known:
            raise UsageError("The workspace has no trees yet. Make some with `stepmine generate`.")
        key = None if run is None else find_run(run, known, "With trees, the workspace")
        among = f"SELECT problem_id FROM {_WITH_TREES}"
        among += f" AND round = {key[0]} AND run = {quote(key[1])}" if key else ""
        (problem_id,) = find_problems(connection, problem, among, 1)
        runs = connection.sql(_RUNS, params={"problem": problem_id}).fetchall()
        key = key or runs[0]
        job = (find_manifest(store, *key) or {}).get("job")
        trees = TreeReader(connection, [problem_id], None).trees(*key, job, [problem_id])
    if not (chosen := next((each for each in trees if each["tree"] == tree), None)):
        numbers = ", ".join(str(each["tree"]) for each in trees)
        raise UsageError(f"{key[1]} has no tree {tree} of this problem. It has {numbers}.")
    text, place = TreeText(chosen, width), f", tree {tree} (of {len(trees)}, from 0)"
    lines = [
        f"Problem {problem_id} in {spelt(key, known)}{place * (len(trees) > 1)}: "
        f"{chosen['difficulty']}, {chosen['rollouts']:,} rollouts",
        *text.heading(),
        "",
        *(text.outline(every_step=every_step) if step is None else text.path_to(step)),
    ]
    if others := [spelt(each, known) for each in runs if each != key]:
        lines += ["", f"Other runs have it too: {', '.join(others)}. Choose one with --run."]
    return plain("\n".join(lines))
