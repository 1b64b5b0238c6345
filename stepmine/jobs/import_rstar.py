"""Import trees that microsoft/rStar's code made, as a round like any other."""

from collections.abc import Mapping
from dataclasses import dataclass

from stepmine.concurrency import wait_for
from stepmine.jobs.job_file import load_job
from stepmine.problems.importer import ImportRequest
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.sources import Locations, find_sources
from stepmine.runs.imports.intake import take_in
from stepmine.runs.imports.storing import open_run
from stepmine.runs.rstar.files import read_trees
from stepmine.runs.rstar.trees import RstarTrees
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.manifests import round_run
from stepmine.store.run_states import note_size
from stepmine.store.workspace import Workspace
from stepmine.tasks.math.task import Math

_ORIGIN = "trees imported from rStar"
"""Stands in the manifest for the policy, which the files do not name."""


@dataclass(frozen=True)
class RstarImport:
    """What became of the files' lines, and how the stored trees differ from rStar's."""

    round: int
    added: int
    """Trees stored by this call. The counts from `solved` on are of these."""
    present: int
    """Lines whose problem already had a tree in the round."""
    skipped: Mapping[str, int]
    """All other lines, by reason."""
    examples: Mapping[str, str]
    """For each reason, its first line and the particulars."""
    solved: int = 0
    steps: int = 0
    steps_dropped: int = 0
    """Steps that failed in the sandbox or broke the format. They are stored with their status."""
    steps_cut_off: int = 0
    """Steps that followed a dropped one. They are not stored."""
    outputs_changed: int = 0
    """Code blocks that print something other than what rStar recorded."""
    false_accepts: int = 0
    """Answers that rStar rewarded and that are wrong."""
    false_rejects: int = 0
    """Answers that rStar punished and that are correct."""


def import_rstar(
    *files: Locations,
    workspace: Location = DEFAULT_WORKSPACE,
    round: int = 1,
    name: str | None = None,
    sandbox: str | None = None,
) -> RstarImport:
    """Add the problems in rStar's result files to a workspace, and their trees to a round.

    Every step is run again in the sandbox and every answer graded again. A round takes one tree for
    each problem, the first, so a second call does only what an interrupted one left.

    Args:
        files: Paths, globs, folders or fsspec URIs; or one list of them.
        round: A round that is unused, or that holds only imported trees.
        name: The problem set. By default it is each file's name.
        sandbox: The sandbox's back end, `process`, `bubblewrap` or `docker`. By default, a job's.
    """
    job = load_job(
        {
            "round": round,
            "policy": {"model": _ORIGIN},
            "sandbox": {"backend": sandbox} if sandbox else {},
        }
    )
    if not (sources := find_sources(files)):
        raise UsageError("No rStar file was named. Give a path, a glob, a folder or a URI.")
    request = ImportRequest(sources, ReadOptions(Math(), ("question",), "answer", name))
    lines = (line for source in sources for line in read_trees(source, request.options))
    with take_in(lines, unit="line") as intake:
        store = Workspace.open(workspace, create=True)
        with open_run(store, job, round_run(round)) as run:
            problems = intake.commit_problems(store, request, Math())
            note_size(store, round, run.name, len({*problems, *run.stored.problems}))
            trees = RstarTrees(job, intake, run.stored.problems)
            wait_for(run.store(trees.pending(problems)))
    skipped = intake.skipped
    return RstarImport(
        round, skipped=dict(skipped.counts), examples=skipped.examples, **trees.counts
    )
