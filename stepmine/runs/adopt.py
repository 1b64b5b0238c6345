"""Committing again the intact trees whose commit is lost or damaged."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from stepmine.concurrency import wait_for
from stepmine.runs.regrader import CannotLabel, Regrader
from stepmine.schemas.result_tables import NODES, OUTCOMES
from stepmine.store.attempts import Attempt
from stepmine.store.moves import finish_moves
from stepmine.store.parts import Draft, Tables
from stepmine.store.problem_store import verified_snapshot
from stepmine.store.recovery import discard_orphan, orphans, restore_records
from stepmine.store.remains import Remains, read_remains, stand_in
from stepmine.store.sweep import retire
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass
class Rebuilt:
    problems: int = 0
    estimated: int = 0
    """Those of them whose `prompt_tokens` were lost."""
    waiting: set[str] = field(default_factory=set)
    """Why some trees were left as they are, and the remedy."""


def adopt(store: Workspace, round: int | None) -> None:
    """Get ready to write to a round: check the problems, and adopt trees whose record is lost."""
    verified_snapshot(store, ["problems"])
    finish_moves(store)
    if records := restore_records(store, round):
        for record in records:
            log.warning("%s was lost. Its trees are kept if they are whole.", store.uri(record))
        for reason in sorted(wait_for(rebuild(store, round)).waiting):
            log.warning("%s", reason)


async def rebuild(store: Workspace, round: int | None, damaged: Sequence[Attempt] = ()) -> Rebuilt:
    """Commit anew the trees of damaged attempts, and those that `restore_records` left.

    Their other tables are made again, and their old files go to the trash.
    """
    found = [*damaged, *(stand_in(store, *key) for key in sorted(orphans(store, round)))]
    rebuilt = Rebuilt()
    if not found:
        return rebuilt
    async with Regrader(store) as regrader:
        for attempt in found:
            remains = read_remains(store, attempt)
            if not (remains.has_trees and remains.lost):
                continue  # A writer is at work on it.
            has_choices, draft = "choices" in {*remains.files, *remains.lost}, Draft()
            try:
                for part in _with_outcomes(remains):
                    draft.add(await regrader.relabel(attempt.round, part, has_choices))
            except CannotLabel as error:
                rebuilt.waiting.add(str(error))
                continue
            regrader.commit(attempt.round, draft, attempt.regrade)
            if attempt in damaged:
                retire(store, attempt)
            else:
                discard_orphan(store, attempt, with_record=True)
            rebuilt.problems += len(draft.problems)
            rebuilt.estimated += len(draft.problems) * ("outcomes" in remains.lost)
    return rebuilt


def _with_outcomes(remains: Remains) -> Iterator[Tables]:
    """Its parts. For lost outcomes stand the problems' keys, and even shares of the tokens."""
    keys = sorted(remains.results)
    share, rest = divmod(remains.attempt.totals.get("prompt_tokens", 0), len(keys))
    bare = pa.Table.from_pylist(
        [
            {"run": run, "problem_id": problem, "status": "done"}
            | {"prompt_tokens": share + (index < rest)}
            for index, (_, run, problem) in enumerate(keys)
        ],
        OUTCOMES,
    )
    for part in remains.parts():
        ids = pa.chunked_array(
            [rows["problem_id"].combine_chunks() for rows in part.values()], pa.string()
        )
        outcomes = bare.filter(pc.is_in(bare["problem_id"], ids.unique()))
        if (tables := {"outcomes": outcomes, "nodes": NODES.empty_table(), **part})["outcomes"]:
            yield tables
