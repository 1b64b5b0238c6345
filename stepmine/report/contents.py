"""Everything that the page shows, as plain data."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain, pairwise

from stepmine import __version__
from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.curation.recipe import load_recipe
from stepmine.curation.selection import rule_meanings
from stepmine.curation.views import Connection
from stepmine.report import figures
from stepmine.report.evaluations import consensus_counts, evaluations
from stepmine.report.funnels import round_funnels
from stepmine.report.lookup import find_problems
from stepmine.report.records import Record
from stepmine.report.sample import page_trees, sample_problems
from stepmine.report.trees import TreeReader
from stepmine.schemas.errors import UsageError
from stepmine.store.manifests import read_manifests
from stepmine.store.workspace import Workspace

MAX_TREES = 200
MAX_CHARS = 4000
SAMPLE_BYTES = 8_000_000
"""What the sampled trees of all rounds may add to the file."""


def gather(workspace: Workspace, only: int | None, names: Sequence[str], trees: int) -> Record:
    """The figures of every round or of `only` one, each with named and with sampled trees."""
    jobs = {(each["round"], each["run"]): each["job"] for each in read_manifests(workspace)}
    with open_catalog(workspace) as connection, query_errors("The report"):
        sections = figures.prepare(connection)
        contents: Record = {
            "evaluations": evaluations(connection, only),
            "consensus": consensus_counts(connection, only),
        }
        if not any(contents.values()):
            _check(sorted({round for round, _ in sections}), only)
        named = _named_problems(connection, names, only)
        shown = [key for key in sections if only in (None, key[0])]
        own = [key for key in sections if sections[key] == "rounds"]
        before = {key: earlier[0] for earlier, key in pairwise(own)}
        pages: dict[tuple[int, str], Record] = {
            key: figures.round_figures(connection, *key, before.get(key))
            | {"settings": _settings(jobs.get(key, {})), "funnels": round_funnels(connection, *key)}
            for key in shown
        }
        latest_first = sorted(shown, key=lambda key: (sections[key] != "rounds", -key[0]))
        samples = sample_problems(connection, latest_first, trees)
        reader = TreeReader(connection, {*named, *chain(*samples.values())}, MAX_CHARS)
        for key, page in pages.items():
            found = reader.trees(*key, jobs.get(key), list(dict.fromkeys([*named, *samples[key]])))
            page["trees"] = page_trees(found, named, SAMPLE_BYTES // len(shown))
        for section in ("rounds", "named", "imports"):
            contents[section] = [page for key, page in pages.items() if sections[key] == section]
        return contents | {
            "workspace": workspace.root.rpartition("/")[2],
            "created": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
            "version": __version__,
            "problems": figures.problem_counts(connection),
            "pooled_runs": sum(section != "named" for section in sections.values()),
            "opens_on": named[0] if named else None,
            "meanings": {name: rule_meanings(load_recipe(name)) for name in ("sft", "ppm")},
        }


def _named_problems(connection: Connection, names: Sequence[str], only: int | None) -> list[str]:
    among = "SELECT problem_id FROM results WHERE status = 'done'"
    among += "" if only is None else f" AND round = {only:d}"
    found = dict.fromkeys(
        chain.from_iterable(find_problems(connection, name, among, MAX_TREES) for name in names)
    )
    if len(found) > MAX_TREES:
        raise UsageError(f"That names {len(found):,} problems, and a report takes {MAX_TREES}.")
    return list(found)


def _check(known: Sequence[int], only: int | None) -> None:
    if not known:
        raise UsageError("The workspace has no results yet. Make some with `stepmine generate`.")
    if only is not None and only not in known:
        raise UsageError(f"Round {only} has no results. Name one of {', '.join(map(str, known))}.")


def _settings(job: Record) -> Record:
    """The settings to show. Reports get shared, so endpoints and prompts are left out."""
    search = job.get("search", {})
    return {"model": job.get("policy", {}).get("model")} | {
        key: search.get(key) for key in ("strategy", "rollouts", "candidates")
    }
