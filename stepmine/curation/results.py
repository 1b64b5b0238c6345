"""The views that sum up runs."""

from importlib.resources import files
from typing import Any

import pyarrow as pa

from stepmine.curation.parameters import Value, literal
from stepmine.curation.views import Connection
from stepmine.schemas.columns import column, table
from stepmine.schemas.first_error_tables import FIRST_ERRORS
from stepmine.schemas.keys import ROUND
from stepmine.schemas.problem_tables import PROBLEMS
from stepmine.schemas.result_tables import CHOICES, CURVES
from stepmine.schemas.review_tables import REVIEWED, REVIEWS
from stepmine.schemas.solution_tables import SOLUTIONS
from stepmine.store.manifests import read_manifests
from stepmine.store.run_states import live_runs, planned_sizes
from stepmine.store.workspace import Workspace

_RUN = (ROUND, CURVES.field("run"))
_FIGURES = (
    CURVES.field("selector"),
    CURVES.field("n"),
    column("problems", pa.int64(), "How many are done. Those that failed are left out."),
    column("seeds", pa.int64(), "Independent searches of each problem."),
    column("accuracy", pa.float64(), "The share that is correct; for `pass`, pass@n."),
    column("low", pa.float64(), "With `high`, a 95% interval for other problems of the kind."),
    column("high", pa.float64(), "Its upper end."),
    column("seed_sd", pa.float64(), "The standard deviation of the accuracy over seeds."),
    column("generated_tokens", pa.float64(), "The mean for one problem and seed."),
)
_MODELS = ("policy", "reward", "discriminator")
_RUN_COLUMNS = """
round INTEGER, run VARCHAR, planned BIGINT, is_live BOOLEAN, kind VARCHAR, format VARCHAR,
task VARCHAR, policy VARCHAR, reward VARCHAR, discriminator VARCHAR, retrieval VARCHAR,
method VARCHAR, selector VARCHAR, n INTEGER, created VARCHAR
"""

RESULT_VIEWS = {
    "runs": table(
        "One row per run.",
        *_RUN,
        column(
            "kind",
            pa.string(),
            "`generate`, `consensus`, `evaluate`, `rescore`, `drafts`, `import`, `label` or "
            "`review`.",
        ),
        column("model", pa.string(), "The job's `policy.model`."),
        column("format", pa.string(), "The format of its steps."),
        column("task", pa.string(), "The job's `task.name`."),
        column(
            "state",
            pa.string(),
            "`running`, `finished` or `unfinished`; `unknown` if it has no record in `sizes/`.",
        ),
        column(
            "problems", pa.int64(), "How many its latest call covered, or else have an outcome."
        ),
        column("done", pa.int64(), "How many of them are done."),
        column("failed", pa.int64(), "How many failed. They do not keep it from being `finished`."),
    ),
    "accuracy": table("One row per run, selector and budget.", *_RUN, *_FIGURES),
    "accuracy_by_set": table(
        "One row per run, problem set, selector and budget.",
        *_RUN,
        PROBLEMS.field("problem_set"),
        *_FIGURES,
    ),
    "evaluations": table(
        "One row per evaluation: its method's own selector, at its whole budget.",
        *_RUN,
        column("method", pa.string(), "The job's `evaluate.method`."),
        *(column(name, pa.string(), f"The job's `{name}.model`, if used.") for name in _MODELS),
        column("retrieval", pa.string(), "The job's `retrieval.mode`."),
        *_FIGURES,
        column("retrievals", pa.float64(), "The mean number for one problem."),
    ),
    "consensus": table(
        "One row per run and problem with no gold: the answer that its labels rest on.",
        *_RUN,
        *map(CHOICES.field, ("problem_id", "leaf_id", "answer", "confidence")),
        column("agreed", pa.bool_(), "Whether the discriminator reached it too."),
    ),
    "first_errors": FIRST_ERRORS,
    "reviews": REVIEWS,
    "reviewed": REVIEWED,
    "solutions": SOLUTIONS,
}


def create_result_views(connection: Connection, workspace: Workspace, has_opinions: bool) -> None:
    manifests = {(each["round"], each["run"]): each for each in read_manifests(workspace)}
    sizes, live = planned_sizes(workspace), live_runs(workspace)
    connection.execute(f"CREATE TABLE internal.runs ({_RUN_COLUMNS})")
    # As literals, because bound values would load pandas.
    rows = [
        ", ".join(map(literal, [*key, sizes.get(key), key in live, *_settings(each, manifests)]))
        for key, each in manifests.items()
    ]
    if rows:
        connection.execute(f"INSERT INTO internal.runs VALUES ({'), ('.join(rows)})")
    reviews = "reviews" if has_opinions else "no_reviews"
    for name in ("results", "first_errors", reviews, "solutions"):
        connection.execute((files(__package__) / f"{name}.sql").read_text("utf-8"))


def _settings(
    manifest: dict[str, Any], manifests: dict[tuple[int, str], dict[str, Any]]
) -> list[Value]:
    job, chosen = manifest["job"], manifest.get("selection") or {}
    sampler = manifests.get(
        (manifest["round"], job.get("evaluate", {}).get("samples_from")), manifest
    )
    return [
        *(manifest["kind"], job["policy"]["format"], job["task"]["name"]),
        *((job.get(name) or {}).get("model") for name in _MODELS),
        sampler["job"].get("retrieval", {}).get("mode", "never"),
        *(chosen.get(key) for key in ("method", "selector", "n")),
        manifest.get("created"),
    ]
