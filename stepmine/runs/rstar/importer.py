"""Storing rStar's trees as a round of their own."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

from more_itertools import constrained_batches

from stepmine.concurrency import together
from stepmine.labeling.rows import done_rows
from stepmine.runs import manifest
from stepmine.runs.launch import run_attempts
from stepmine.runs.rstar.recorded import Recorded
from stepmine.runs.rstar.replay import replay
from stepmine.sandbox import open_sandbox
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem
from stepmine.store.attempts import Tables, commit, concatenate, to_tables
from stepmine.store.manifests import find_manifest, round_run
from stepmine.store.run_states import live_runs
from stepmine.store.workspace import Workspace
from stepmine.tasks.math.task import Math

_log = logging.getLogger(__name__)

_KIND = "import"
_COMMIT_STEPS = 20_000


def claim_round(store: Workspace, job: Job) -> set[str]:
    """Mark the round as imported, so that `generate` refuses it. Returns its finished problems."""
    run = round_run(job.round)
    attempts = run_attempts(store, job.round, run)
    done = {key for each in attempts if each.status == "done" for key in each.problems}
    is_used = bool(done) or (job.round, run) in live_runs(store)
    if is_used and (find_manifest(store, job.round, run) or {}).get("kind") != _KIND:
        raise UsageError(
            f"Round {job.round} holds trees that `stepmine generate` made, and imported ones "
            "would not match them. Use another round (--round N) or workspace."
        )
    known: dict[str, Any] = {
        "round": True,
        "task": True,
        "policy": {"model", "format"},
        "sandbox": True,
    }
    described = manifest.new_manifest(_KIND, run, job.model_dump(mode="json", include=known))
    manifest.claim(store, described, is_unused=not is_used)
    return done


async def store_trees(
    store: Workspace, job: Job, trees: Iterator[tuple[Problem, Recorded]], count: int
) -> Counter[str]:
    changes, task = Counter[str](), Math()
    if not count:
        return changes
    async with open_sandbox(job.sandbox) as sandbox, task.open():

        async def rebuild(problem: Problem, root: Recorded) -> Tables:
            tree, changed = await replay(problem, root, job, sandbox, task)
            rows = done_rows(round_run(job.round), problem, tree, prompt_tokens=0)
            changes.update(changed, solved=rows["outcomes"][0]["correct_leaves"] > 0)
            return to_tables(rows)

        stored = 0
        # Bounded in steps too, since one of rStar's trees may hold thousands.
        for batch in constrained_batches(
            trees, _COMMIT_STEPS, job.run.shard_size, lambda t: t[1].descendants(), strict=False
        ):
            commit(store, job.round, concatenate(await together(rebuild(*each) for each in batch)))
            stored += len(batch)
            _log.info("Replayed %s of %s trees.", f"{stored:,}", f"{count:,}")
    return changes
