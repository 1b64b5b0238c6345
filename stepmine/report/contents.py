"""Everything that the page shows, as plain data."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

from stepmine import __version__
from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.formats import FORMATS, RSTAR, Format
from stepmine.report import figures
from stepmine.report.evaluations import consensus_counts, evaluations
from stepmine.report.funnels import round_funnels
from stepmine.report.scope import Record
from stepmine.report.trees import find_problems, round_trees
from stepmine.schemas.errors import UsageError
from stepmine.store.manifests import read_manifests, round_run
from stepmine.store.workspace import Workspace

SAMPLE_BYTES = 8_000_000
"""What the sampled trees of all rounds may add to the file."""


def gather(workspace: Workspace, only: int | None, named: Sequence[str], trees: int) -> Record:
    """The figures of every round or of `only` one, each with named and with sampled trees."""
    jobs = {(each["round"], each["run"]): each["job"] for each in read_manifests(workspace)}
    with open_catalog(workspace) as connection, query_errors("The report"):
        known = figures.prepare(connection)
        chosen = {
            "evaluations": evaluations(connection, only),
            "consensus": consensus_counts(connection, only),
        }
        if not any(chosen.values()):
            _check(sorted({round for round, _ in known}), only)
        named = find_problems(connection, named, only)
        shown = [(round, run) for round, run in known if only in (None, round)]
        own = [round for round, run in known if run == round_run(round)]
        before = {round_run(round): earlier for earlier, round in pairwise(own)}
        pages: list[Record] = [
            figures.round_figures(connection, round, run, before.get(run))
            | {
                "settings": _settings(jobs.get((round, run), {})),
                "funnels": round_funnels(connection, round, run),
                "trees": round_trees(
                    connection,
                    round,
                    run,
                    _format(jobs.get((round, run))),
                    named,
                    trees,
                    SAMPLE_BYTES // len(shown),
                ),
            }
            for round, run in shown
        ]
        return chosen | {
            "workspace": workspace.root.rpartition("/")[2],
            "created": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
            "version": __version__,
            "problems": figures.problem_counts(connection),
            "rounds": [page for page in pages if page["run"] == round_run(page["round"])],
            "imports": [page for page in pages if page["run"] != round_run(page["round"])],
        }


def _check(known: Sequence[int], only: int | None) -> None:
    if not known:
        raise UsageError("The workspace has no results yet. Make some with `stepmine generate`.")
    if only is not None and only not in known:
        raise UsageError(f"Round {only} has no results. Name one of {', '.join(map(str, known))}.")


def _format(job: Record | None) -> Format:
    return FORMATS.find(job["policy"]["format"] if job else RSTAR).create()


def _settings(job: Record) -> Record:
    """The settings to show. Reports get shared, so endpoints and prompts are left out."""
    search = job.get("search", {})
    return {"model": job.get("policy", {}).get("model")} | {
        key: search.get(key) for key in ("strategy", "rollouts", "candidates")
    }
