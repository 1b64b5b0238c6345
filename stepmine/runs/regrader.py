"""Making all of an attempt's tables again from its stored trees."""

import logging
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

from stepmine import __version__
from stepmine.concurrency import together
from stepmine.curation.views import named_errors, open_problems
from stepmine.formats import FORMATS, RSTAR, Format
from stepmine.labeling.relabel import labelled_rows
from stepmine.labeling.retrievals import passages_of, with_retrievals
from stepmine.labeling.rows import unlabelled_trees
from stepmine.plugins import Plugin
from stepmine.runs.solutions.unrewarded import grade_unrewarded
from stepmine.sandbox import OnDemandSandbox
from stepmine.schemas.errors import SandboxUnavailable, StorageError, UsageError
from stepmine.schemas.job import SandboxSpec, TaskSpec
from stepmine.schemas.problem_tables import DETAILS
from stepmine.schemas.protocols import Sandbox, Task
from stepmine.schemas.records import Problem, Rows, Selection
from stepmine.schemas.result_tables import NOTE_TABLES
from stepmine.search.verifier import GoldVerifier
from stepmine.store.attempts import commit_draft, concatenate, to_tables
from stepmine.store.manifests import find_manifest, manifest_path, stored_selection
from stepmine.store.parts import Draft, Tables
from stepmine.store.stored_trees import by_problem
from stepmine.store.workspace import Workspace, unique_name
from stepmine.tasks.math import GRADER_VERSION
from stepmine.tasks.registry import MATH, find_task, grader_version

log = logging.getLogger(__name__)

_COMPARE_PROGRAMS = ("generate", "import")
"""The kinds of run whose correct programs are run again, to corroborate each other."""


class CannotLabel(StorageError):
    """The trees are whole, but their problems or their run's manifest are not there."""


class Regrader(AsyncExitStack):
    """Enter it first. It labels each run in that run's own format, task and sandbox."""

    def __init__(self, store: Workspace, sandbox: str | None = None) -> None:
        super().__init__()
        self._store = store
        self._tasks: dict[Plugin[Task], Task] = {}
        self._find_task, self._version = cache(find_task), cache(grader_version)
        self._verifiers: dict[str, str] = {}
        self._sandboxes: dict[SandboxSpec, Sandbox] = {}
        self._sandbox_changes = {"backend": sandbox} if sandbox else {}
        self._warn_once = cache(log.warning)
        self._manifest = cache(partial(find_manifest, store))
        self._stamp = unique_name()
        with closing(open_problems(store, verify=["problems"])) as connection, named_errors():
            query = f"SELECT problem_id, question, answers, {DETAILS} FROM problems"
            rows = connection.sql(query).fetchall()
        self._problems = {
            key: Problem(key, question, tuple(golds or ()), details=details)
            for key, question, golds, details in rows
        }
        self.changed_verifiers: set[str] = set()
        """Those that are no longer as they were when a run was made."""

    async def relabel(self, round: int, tables: Tables, has_choices: bool) -> Tables:
        """All of a part's tables, from those that are its sources."""
        if not len(tables.get("nodes", ())):
            return tables  # They are notes on another run's trees.
        run, stored = tables["outcomes"]["run"][0].as_py(), by_problem(tables)
        if stored.keys() - self._problems.keys():
            raise CannotLabel(
                f"{run} has trees for problems that are not in the workspace. Restore "
                f"{self._store.uri('problems')}, or import them again. Then try again."
            )
        if manifest := self._manifest(round, run):
            written_in = manifest["job"]["policy"]["format"]
        elif has_choices:
            raise CannotLabel(
                f"{self._store.uri(manifest_path(round, run))} is missing or damaged, and only it "
                "says how the run chose its answers. Restore it, then try again."
            )
        else:
            written_in = RSTAR
            log.warning(
                "%s has no manifest, and is taken for the format %s and task %s.", run, RSTAR, MATH
            )
        format, task = FORMATS.find(written_in).create(), await self._task(manifest, written_in)
        selection = stored_selection(manifest) if manifest and has_choices else None
        sandbox = self._sandbox(manifest) if format.runs_code else None

        async def label(sandbox: Sandbox | None) -> Tables:
            one = partial(self._relabel, format, task, selection, sandbox)
            return concatenate(await together(map(one, stored.values())))

        try:
            return await label(sandbox)
        except (SandboxUnavailable, UsageError) as error:
            labelled = await label(None)
            self._warn_once(
                f"The programs of {run} could not be run again, so all are `uncorroborated`. "
                f"Regrade where its sandbox starts, or choose another with --sandbox. {error}"
            )
            return labelled

    def _sandbox(self, manifest: dict[str, Any] | None) -> Sandbox | None:
        """With the run's own limits and packages, if it is a run that compares its programs."""
        if manifest and manifest["kind"] not in _COMPARE_PROGRAMS:
            return None
        spec = self._sandbox_spec(manifest)
        return self._sandboxes.setdefault(spec, OnDemandSandbox(spec, self))

    def _sandbox_spec(self, manifest: dict[str, Any] | None) -> SandboxSpec:
        settings = (manifest["job"].get("sandbox", {}) if manifest else {}) | {"workers": None}
        return SandboxSpec.model_validate(settings | self._sandbox_changes)

    async def _task(self, manifest: dict[str, Any] | None, format: str) -> Task:
        spec = TaskSpec.model_validate(manifest["job"]["task"] if manifest else {})
        if manifest and spec.verifier:
            version = self._verifiers[spec.verifier] = self._version(spec)
            if version != manifest["grader_version"]:
                self.changed_verifiers.add(spec.verifier)
        if (
            plugin := self._find_task(spec, self._sandbox_spec(manifest), format)
        ) not in self._tasks:
            self._tasks[plugin] = plugin.create()
            await self.enter_async_context(self._tasks[plugin].open())
        return self._tasks[plugin]

    def commit(self, round: int, draft: Draft, replaced: str) -> None:
        """Commit new labels, so that they count instead of those of the regrade `replaced`."""
        note = f"regrades/{self._stamp}.json"
        if not self._store.exists(note):
            versions = {"grader_version": GRADER_VERSION, "stepmine_version": __version__}
            self._store.write_json(note, versions | {"verifiers": self._verifiers})
        # Clocks differ between machines, and a later regrade must always count as the newer.
        stamp = self._stamp if self._stamp > replaced else f"{replaced}+"
        commit_draft(self._store, round, draft, regrade=stamp)

    async def _relabel(
        self,
        format: Format,
        task: Task,
        selection: Selection | None,
        sandbox: Sandbox | None,
        stored: Rows,
    ) -> Tables:
        (outcome,) = stored["outcomes"]
        problem = self._problems[outcome["problem_id"]]
        problem = replace(
            problem, answers=problem.answers or tuple(outcome["graded_against"] or ())
        )
        retrievals = stored.get("retrievals", [])
        trees = unlabelled_trees(format, problem.question, stored["nodes"], passages_of(retrievals))
        verifier = GoldVerifier(task, problem)
        await grade_unrewarded(trees[0], stored.get("recordings", ()), verifier)
        run, prompt_tokens = outcome["run"], outcome["prompt_tokens"]
        rows = await labelled_rows(run, problem, trees, prompt_tokens, task, selection, sandbox)
        rows |= {table: stored[table] for table in NOTE_TABLES.keys() & stored.keys()}
        return to_tables(with_retrievals(rows, retrievals, stored.get("states", ())))
