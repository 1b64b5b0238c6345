"""Storing imported trees as a run of their own."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from more_itertools import constrained_batches

from stepmine.concurrency import together
from stepmine.formats import FORMATS, Format
from stepmine.labeling.rows import done_rows
from stepmine.pipelines.tools import Tools, Toolset, open_tools
from stepmine.runs import manifest
from stepmine.runs.adopt import adopt
from stepmine.runs.launch import run_attempts
from stepmine.runs.models import prompts
from stepmine.runs.tidy import tidy
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem, Rows
from stepmine.search.corroboration import corroborated
from stepmine.search.generator import SOLVE
from stepmine.search.tree import Tree
from stepmine.store.attempts import Attempt, commit, concatenate, to_tables
from stepmine.store.locks import importing_trees
from stepmine.store.manifests import IMPORT, find_manifest, round_run
from stepmine.store.parts import Tables
from stepmine.store.run_states import live_runs
from stepmine.store.stored_trees import StoredRun
from stepmine.store.workspace import Workspace, unique_name
from stepmine.tasks.registry import job_task

_log = logging.getLogger(__name__)

_COMMIT_BYTES = 8 << 20
_POLICY_KEYS = {"model", "format", "api", "system", "thinking", "chat_template", "max_output_chars"}
_SETTINGS: dict[str, Any] = {"round": True, "task": True, "policy": _POLICY_KEYS, "sandbox": True}


@dataclass(frozen=True)
class Pending:
    """A tree that is yet to be grown."""

    problem: Problem
    size: int
    """About how many bytes it was recorded in."""
    grow: Callable[[Tools], Awaitable[tuple[Tree, Rows]]]
    """Gives the graded tree, and any rows to store beside its own."""


class ImportRun:
    def __init__(self, store: Workspace, job: Job, name: str) -> None:
        """Marks the run as imported, so that `generate` refuses it."""
        self._store, self._job, self.name = store, job, name
        plugin = FORMATS.find(job.policy.format)
        format = plugin.create()
        sandbox = job.sandbox if format.runs_code else None
        self._toolset = Toolset(plugin, job_task(job), {}, sandbox)

        attempts = _done(store, job.round, name)
        described = manifest.new_manifest(
            IMPORT, name, job.model_dump(mode="json", include=_SETTINGS)
        )
        described["code"] = manifest.code_versions(self._toolset)
        if format.conversational:  # Exports put the question as a run of this job would have.
            described |= _prompts(job, format)
        manifest.claim(store, described, is_unused=not attempts)
        self.stored = StoredRun(store, job.round, name)
        """The trees that it had before this call."""
        self._newest_labels = max((attempt.regrade for attempt in attempts), default="")

    async def store(self, trees: Iterable[Pending]) -> None:
        """Grow trees and commit them in batches. Each replaces any that its problem had."""
        batches = constrained_batches(
            trees, _COMMIT_BYTES, self._job.run.shard_size, lambda each: each.size, strict=False
        )
        if (batch := next(batches, None)) is None:
            return
        count = 0
        async with open_tools(self._toolset, self._store) as tools:
            while batch:
                tables = concatenate(await together(self._tables(each, tools) for each in batch))
                replaces = any(each.problem.problem_id in self.stored.problems for each in batch)
                # Of two trees for one problem, the one with the later labels counts.
                stamp = max(unique_name(), f"{self._newest_labels}+") if replaces else ""
                commit(self._store, self._job.round, tables, regrade=stamp)
                count += len(batch)
                _log.info("Stored %s trees.", f"{count:,}")
                batch = next(batches, None)

    async def _tables(self, pending: Pending, tools: Tools) -> Tables:
        tree, notes = await pending.grow(tools)
        agreed = await corroborated([tree], tools.sandbox)
        rows = done_rows(self.name, pending.problem, tree, prompt_tokens=0, corroborated=agreed)
        return to_tables(rows | notes)


def _done(store: Workspace, round: int, run: str) -> list[Attempt]:
    return [each for each in run_attempts(store, round, run) if each.status == "done"]


def _prompts(job: Job, format: Format) -> dict[str, str]:
    """The question's template as plain text, and as a user's message."""
    chat = job.policy.model_copy(update={"api": "chat"})
    text = job.policy.model_copy(update={"api": "completions", "chat_template": False})
    specs = {"prompt": chat if format.tools else text, "message": chat}
    return {key: prompts(job, spec, format, in_words=False)[SOLVE] for key, spec in specs.items()}


@contextmanager
def open_run(store: Workspace, job: Job, name: str) -> Iterator[ImportRun]:
    """On a local disk, imports of trees take turns."""
    kind = (find_manifest(store, job.round, name) or {}).get("kind")
    is_used = _done(store, job.round, name) or (job.round, name) in live_runs(store)
    if is_used and kind != IMPORT and (kind or name == round_run(job.round)):
        raise UsageError(
            f"Round {job.round} holds trees that `stepmine generate` made, and imported ones "
            "would not match them. Use another round (--round N) or workspace."
        )
    with importing_trees(store):
        adopt(store, job.round)
        yield ImportRun(store, job, name)
        tidy(store, job.round, name)
