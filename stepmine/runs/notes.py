"""What `label` and `review` share: they write notes on the trees that another run stored."""

import asyncio
import logging
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from stepmine.curation.backlog import Scope
from stepmine.curation.views import named_errors, open_tables, quote
from stepmine.labeling.retrievals import passages_of
from stepmine.labeling.rows import unlabelled_trees
from stepmine.pipelines.run_kind import RunKind
from stepmine.pipelines.tools import Tools, Toolset
from stepmine.runs.adopt import adopt
from stepmine.runs.naming import check_run_name, notes_digest
from stepmine.runs.plan import RunPlan
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem, Row, Rows
from stepmine.search.tree import Tree
from stepmine.store.manifests import read_manifests
from stepmine.store.stored_trees import StoredRun
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)

_STALE = """
SELECT problem_id FROM outcomes JOIN problems USING (problem_id)
WHERE run = {run} AND status = 'done' AND answers IS NOT NULL
    AND list_sort(coalesce(graded_against, [])) <> list_sort(answers)
"""


@dataclass(frozen=True)
class Source:
    """A run that holds trees."""

    round: int
    run: str
    settings: Mapping[str, Any]
    """Its job, as its manifest has it."""

    @classmethod
    def named(cls, workspace: Workspace, run: str) -> list["Source"]:
        """The run of that name in each round that has one. Raises UsageError if there is none."""
        manifests = read_manifests(workspace)
        if named := [each for each in manifests if each["run"] == run]:
            if source := named[0].get("source_run"):
                raise UsageError(
                    f"{run} holds notes on {source}, and no trees. Use --run {source}."
                )
            return [cls(each["round"], run, each["job"]) for each in named]
        known = sorted({each["run"] for each in manifests if not each.get("source_run")})
        if known:
            raise UsageError(f"There is no run {run}. The workspace has {', '.join(known)}.")
        raise UsageError(
            "The workspace has no runs. Make one with `stepmine generate` or "
            "`stepmine import-solutions`."
        )

    def problems(self, workspace: Workspace) -> list[str]:
        """Those that are done, in the order of their commits, unless their gold has changed."""
        adopt(workspace, self.round)
        done = StoredRun(workspace, self.round, self.run).problems
        if not done:
            raise UsageError(f"{self.run} has no trees yet. Finish some of its problems first.")
        with closing(open_tables(workspace, self.round)) as connection, named_errors():
            stale = {
                key for (key,) in connection.sql(_STALE.format(run=quote(self.run))).fetchall()
            }
        if stale:
            cause = (
                f"The gold of {len(stale):,} of the {len(done):,} problems in {self.run} has "
                f"changed since it was graded. Run `stepmine regrade --round {self.round}`"
            )
            if len(stale) == len(done):
                raise UsageError(f"{cause}.")
            log.warning("%s. Until then they are left out.", cause)
        return [key for key in done if key not in stale]


def notes_run(
    kind: str, source: Source, settings: Mapping[str, Any], toolset: Toolset, name: str | None
) -> str:
    """`KIND-NAME`; or with no name, one that changes with whatever might change the notes."""
    if name is not None:
        check_run_name(name)
    return f"{kind}-{name or f'{source.run}-{notes_digest(settings, toolset)}'}"


def notes_plan(
    kind: RunKind,
    job: Job,
    source: Source,
    toolset: Toolset,
    settings: Mapping[str, Any],
    scope: Scope,
) -> RunPlan:
    """The workers can then read the source's trees, and the run's own earlier notes."""
    earlier = (source.round, kind.run) if scope.again else None
    toolset = replace(toolset, source_run=(source.round, source.run), earlier_notes=earlier)
    return RunPlan(kind, job, scope, toolset, settings, source_run=source.run)


async def stored_trees(problem: Problem, tools: Tools) -> tuple[list[Tree], Rows]:
    """A problem's trees in the source run, with no verdicts; and its rows, which have them."""
    assert tools.source_run is not None
    stored = await asyncio.to_thread(tools.source_run.rows, problem.problem_id)
    passages = passages_of(stored.get("retrievals", []))
    return unlabelled_trees(tools.format, problem.question, stored["nodes"], passages), stored


async def earlier_notes(problem: Problem, tools: Tools) -> Rows:
    """What the run itself stored for a problem that it does again. The new rows replace these."""
    if tools.earlier_notes is None or problem.problem_id not in tools.earlier_notes.problems:
        return {}
    return await asyncio.to_thread(tools.earlier_notes.rows, problem.problem_id)


def note_rows(
    run: str,
    source_run: str,
    problem: Problem,
    table: str,
    notes: Collection[Row],
    *,
    prompt_tokens: int,
    generated_tokens: int,
) -> Rows:
    """The empty `nodes` carries the copy of the commit record from which a lost one is rebuilt."""
    key = {"run": run, "problem_id": problem.problem_id}
    outcome = key | {
        "status": "done",
        "prompt_tokens": prompt_tokens,
        "generated_tokens": generated_tokens,
        "graded_against": list(problem.answers),
    }
    own = [key | {"source_run": source_run} | note for note in notes]
    return {"outcomes": [outcome], table: own, "nodes": []}
