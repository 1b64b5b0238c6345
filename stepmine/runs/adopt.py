"""Bringing every whole tree on the disk back into the views."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from stepmine.concurrency import wait_for
from stepmine.runs.regrader import CannotLabel, Regrader
from stepmine.schemas.result_tables import OUTCOMES
from stepmine.store.attempts import Attempt
from stepmine.store.problem_store import verified_snapshot
from stepmine.store.recovery import discard_orphan, orphans, restore_records
from stepmine.store.remains import Remains, read_remains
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
    if records := restore_records(store, round):
        for record in records:
            log.warning("%s was lost. Its trees are kept if they are whole.", store.uri(record))
        for reason in sorted(rebuild(store, round).waiting):
            log.warning("%s", reason)


def rebuild(store: Workspace, round: int | None, damaged: Sequence[Attempt] = ()) -> Rebuilt:
    """Commit anew the trees of damaged attempts, and those that `restore_records` left.

    Their other tables are made again, and their old files go to the trash.
    """
    found: list[tuple[int, str, Attempt | None]] = [(a.round, a.name, a) for a in damaged]
    found += [(*orphan, None) for orphan in sorted(orphans(store, round))]
    return wait_for(_rebuild(store, found)) if found else Rebuilt()


async def _rebuild(store: Workspace, found: Iterable[tuple[int, str, Attempt | None]]) -> Rebuilt:
    rebuilt = Rebuilt()
    async with Regrader(store) as regrader:
        for round, name, attempt in found:
            remains = read_remains(store, round, name, attempt)
            if not (remains.has_trees and remains.lost):
                continue  # A writer is at work on it.
            tables = {"outcomes": _bare_outcomes(remains)} | remains.tables
            try:
                new = await regrader.relabel(round, tables, "choices" in {*tables, *remains.lost})
            except CannotLabel as error:
                rebuilt.waiting.add(str(error))
                continue
            regrader.commit(round, new, remains.regrade)
            if attempt:
                retire(store, attempt)
            else:
                discard_orphan(store, round, name, with_record=True)
            rebuilt.problems += len(new["outcomes"])
            rebuilt.estimated += len(new["outcomes"]) * ("outcomes" in remains.lost)
    return rebuilt


def _bare_outcomes(remains: Remains) -> pa.Table:
    """What stands in for lost outcomes: the problems' keys, and even shares of the tokens."""
    keys = sorted(remains.results)
    share, rest = divmod(remains.prompt_tokens, len(keys))
    rows = [
        {"run": run, "problem_id": problem, "prompt_tokens": share + (index < rest)}
        for index, (_, run, problem) in enumerate(keys)
    ]
    return pa.Table.from_pylist(rows, OUTCOMES)
