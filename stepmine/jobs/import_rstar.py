"""Import trees that microsoft/rStar's code made, as a round like any other."""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from stepmine.concurrency import wait_for
from stepmine.jobs.job_file import load_job
from stepmine.problems.candidate_buffer import CandidateBuffer
from stepmine.problems.merge import commit_candidates
from stepmine.problems.sources import Locations, find_sources
from stepmine.runs.rstar.files import TreeFile
from stepmine.runs.rstar.importer import claim_round, store_trees
from stepmine.runs.rstar.selection import TreeSelection
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.manifests import round_run
from stepmine.store.run_states import note_size
from stepmine.store.sweep import sweep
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
        sandbox: The sandbox's back end, `process` or `docker`. By default, that of a job.
    """
    job = load_job(
        {
            "round": round,
            "policy": {"model": _ORIGIN},
            "search": {"max_depth": 256},
            "sandbox": {"backend": sandbox} if sandbox else {},
        }
    )
    if not (sources := find_sources(files)):
        raise UsageError("No rStar file was named. Give a path, a glob, a folder or a URI.")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stepmine-")))
        opened = [TreeFile(each, stack.enter_context(each.fetched())) for each in sources]
        read = (candidate for file in opened for candidate in file.candidates(name))
        candidates = CandidateBuffer(scratch / "candidates", read)
        store = Workspace.open(workspace, create=True)
        done = claim_round(store, job)
        commit_candidates(store, candidates, {source.name for source in sources}, Math())
        plan = TreeSelection(store, candidates, done)
        note_size(store, round, round_run(round), len(done) + plan.added)
        changes = wait_for(store_trees(store, job, plan.trees(opened), plan.added))
    sweep(store, round)
    return RstarImport(
        round, plan.added, plan.present, dict(plan.skipped), plan.examples, **changes
    )
