"""Making all of an attempt's tables again from its stored trees."""

import asyncio
from contextlib import closing

from stepmine import __version__
from stepmine.curation.views import named_errors, open_problems
from stepmine.grading import GRADER_VERSION
from stepmine.jobs.manifest import stored_selection
from stepmine.schemas.errors import StorageError
from stepmine.schemas.protocols import Grader
from stepmine.schemas.purposes import Selection
from stepmine.schemas.records import Problem, Rows
from stepmine.search.labels import labelled_rows
from stepmine.search.retrievals import passages_of, with_retrievals
from stepmine.search.rows import unlabelled_trees
from stepmine.store.attempts import Tables, commit, concatenate, to_tables
from stepmine.store.manifests import manifest_path
from stepmine.store.stored_trees import by_problem
from stepmine.store.workspace import Workspace, unique_name


class CannotLabel(StorageError):
    """The trees are whole, but their problems or their run's manifest are not there."""


class Regrader:
    def __init__(self, store: Workspace, grader: Grader) -> None:
        self._store = store
        self._grader = grader
        self._stamp = unique_name()
        with closing(open_problems(store, verify=["problems"])) as connection, named_errors():
            rows = connection.sql("SELECT problem_id, question, answers FROM problems").fetchall()
        self._problems = {key: (question, golds) for key, question, golds in rows}

    async def relabel(self, round: int, tables: Tables, has_choices: bool) -> Tables:
        """All of an attempt's tables, from those that are its sources."""
        run, stored = tables["outcomes"]["run"][0].as_py(), by_problem(tables)
        if stored.keys() - self._problems.keys():
            raise CannotLabel(
                f"{run} has trees for problems that are not in the workspace. Restore "
                f"{self._store.uri('problems')}, or import them again. Then try again."
            )
        try:
            selection = stored_selection(self._store, round, run) if has_choices else None
        except StorageError:
            raise CannotLabel(
                f"{self._store.uri(manifest_path(round, run))} is missing or damaged, and only it "
                "says how the run chose its answers. Restore it, then try again."
            ) from None
        problems = (self._relabel(rows, selection) for rows in stored.values())
        return concatenate(await asyncio.gather(*problems))

    def commit(self, round: int, tables: Tables, replaced: str) -> None:
        """Commit new labels, so that they count instead of those of the regrade `replaced`."""
        note = f"regrades/{self._stamp}.json"
        if not self._store.exists(note):
            versions = {"grader_version": GRADER_VERSION, "stepmine_version": __version__}
            self._store.write_json(note, versions)
        # Clocks differ between machines, and a later regrade must always count as the newer.
        stamp = self._stamp if self._stamp > replaced else f"{replaced}+"
        commit(self._store, round, tables, regrade=stamp)

    async def _relabel(self, stored: Rows, selection: Selection | None) -> Tables:
        (outcome,) = stored["outcomes"]
        question, golds = self._problems[outcome["problem_id"]]
        golds = golds or outcome["graded_against"] or ()
        problem = Problem(outcome["problem_id"], "", tuple(golds))
        retrievals = stored.get("retrievals", [])
        trees = unlabelled_trees(question, stored["nodes"], passages_of(retrievals))
        run, prompt_tokens = outcome["run"], outcome["prompt_tokens"]
        rows = await labelled_rows(run, problem, trees, prompt_tokens, self._grader, selection)
        return to_tables(with_retrievals(rows, retrievals, stored.get("states", ())))
