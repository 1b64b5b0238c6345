"""Import trees that microsoft/rStar's code made, as a round like any other."""

import asyncio
import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from stepmine.concurrency import wait_for
from stepmine.grading import open_grader
from stepmine.jobs import manifest
from stepmine.jobs.job_file import load_job
from stepmine.problems.candidate_buffer import CandidateBuffer
from stepmine.problems.merge import commit_candidates
from stepmine.problems.sources import Locations, find_sources
from stepmine.rstar.files import TreeFile
from stepmine.rstar.recorded import Recorded
from stepmine.rstar.replay import replay
from stepmine.rstar.selection import TreeSelection
from stepmine.sandbox import open_sandbox
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.records import Problem
from stepmine.search.judge import gold_reward
from stepmine.search.rows import done_rows
from stepmine.store.attempts import Tables, commit, concatenate, to_tables
from stepmine.store.integrity import sound_attempts
from stepmine.store.launches import Launch
from stepmine.store.manifests import manifest_path, read_manifest, round_run
from stepmine.store.sweep import sweep
from stepmine.store.workspace import Workspace

_log = logging.getLogger(__name__)

_ORIGIN = "trees imported from rStar"
"""Stands in the manifest for the policy, which the files do not name."""
_COMMIT_STEPS = 20_000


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
        done = _claim_round(store, job)
        commit_candidates(store, candidates, {source.name for source in sources})
        plan = TreeSelection(store, candidates, done)
        changes = wait_for(_store_trees(store, job, plan.trees(opened), plan.added))
    sweep(store, round)
    return RstarImport(
        round, plan.added, plan.present, dict(plan.skipped), plan.examples, **changes
    )


def _claim_round(store: Workspace, job: Job) -> set[str]:
    """Mark the round as imported, so that `generate` refuses it. Returns its finished problems."""
    run = round_run(job.round)
    attempts = [each for each in sound_attempts(store, job.round) if each.run == run]
    done = {key for each in attempts if each.status == "done" for key in each.problems}
    is_used = bool(done) or any(
        launch.run == (job.round, run) and not launch.is_dead() for launch in Launch.all(store)
    )
    if is_used and not (
        store.exists(manifest_path(job.round, run))
        and read_manifest(store, job.round, run)["job"]["policy"]["model"] == _ORIGIN
    ):
        raise UsageError(
            f"Round {job.round} holds trees that `stepmine generate` made, and imported ones "
            "would not match them. Use another round (--round N) or workspace."
        )
    known = job.model_dump(
        mode="json", include={"round": True, "policy": {"model"}, "sandbox": True}
    )
    described = manifest.describe(job, run) | {"job": known}
    manifest.claim(store, described, is_unused=not is_used)
    return done


async def _store_trees(
    store: Workspace, job: Job, trees: Iterator[tuple[Problem, Recorded]], count: int
) -> Counter[str]:
    changes = Counter[str]()
    if not count:
        return changes
    async with open_sandbox(job.sandbox) as sandbox, open_grader() as grader:

        async def rebuild(problem: Problem, root: Recorded) -> Tables:
            tree, changed = await replay(
                problem.question, root, job, sandbox, gold_reward(grader, problem.answers)
            )
            rows = done_rows(round_run(job.round), problem, tree, prompt_tokens=0)
            changes.update(changed, solved=rows["outcomes"][0]["correct_leaves"] > 0)
            return to_tables(rows)

        stored = 0
        for batch in _batches(trees, job.run.shard_size):
            tasks = [asyncio.create_task(rebuild(*each)) for each in batch]
            try:
                commit(store, job.round, concatenate(await asyncio.gather(*tasks)))
            finally:
                for task in tasks:
                    task.cancel()
            stored += len(batch)
            _log.info("Replayed %s of %s trees.", f"{stored:,}", f"{count:,}")
    return changes


def _batches(
    trees: Iterable[tuple[Problem, Recorded]], most: int
) -> Iterator[list[tuple[Problem, Recorded]]]:
    """Bounded in steps too, since one of rStar's trees may hold thousands."""
    batch, steps = [], 0
    for problem, root in trees:
        batch.append((problem, root))
        steps += root.descendants()
        if len(batch) >= most or steps >= _COMMIT_STEPS:
            yield batch
            batch, steps = [], 0
    if batch:
        yield batch
