"""Merging a workspace's small files into few large ones."""

from collections.abc import Callable
from dataclasses import dataclass

from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import read_attempts, record_sizes, superseded
from stepmine.store.compaction import ON_REQUEST, merge_small
from stepmine.store.index import write_index
from stepmine.store.sweep import sweep
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class CompactReport:
    files_before: int
    """Result files and commit records."""
    files_after: int
    problems: int
    """How many results were written anew."""
    in_use: int
    """Replaced files that are kept, because a reader has them open."""


def compact(
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    round: int | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> CompactReport:
    """Merge the small files of one round or of all. No view changes.

    It is safe beside running jobs and queries, and safe to interrupt. `on_progress` is told how
    many problems have been merged so far.
    """
    store = Workspace.open(workspace)
    rounds = sorted({attempt.round for attempt in read_attempts(store, round)})
    if round is not None and not rounds:
        raise UsageError(f"Round {round} has no results to compact.")
    before, problems = _count_files(store, round), 0
    for each in rounds:
        sweep(store, each)
        for merged in merge_small(store, each, None, ON_REQUEST):
            problems += len(merged.problems)
            if on_progress:
                on_progress(problems)
        write_index(store, each)
    lost = superseded(attempts := read_attempts(store, round))
    in_use = sum(1 + len(attempt.files) for attempt in attempts if attempt.name in lost)
    return CompactReport(before, _count_files(store, round), problems, in_use)


def _count_files(store: Workspace, round: int | None) -> int:
    folders = (table if round is None else f"{table}/round={round}" for table in RESULT_TABLES)
    return len(record_sizes(store, round)) + sum(len(store.sizes(each)) for each in folders)
