"""Merging many small attempts into few large ones.

A merged attempt is an ordinary one that supersedes its sources, so it appears all at once, and a
kill at any moment changes no view. The sources are deleted once it has been read back whole.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

from more_itertools import chunked

from stepmine.schemas.errors import StorageError
from stepmine.store.attempts import (
    Attempt,
    commit_draft,
    concatenate,
    read_attempts,
    read_parts,
    record_path,
    superseded,
)
from stepmine.store.copies import Copied
from stepmine.store.integrity import verify_files
from stepmine.store.parts import Draft, Tables
from stepmine.store.workspace import REQUESTS_AT_ONCE, Workspace, name_before

PART_PROBLEMS = 512
_PART_BYTES = 64 * 2**20
"""A part ends when it has that many problems, or its rows take this much memory."""
_FULL_PROBLEMS = 16_384
_FULL_BYTES = 256 * 2**20
"""An attempt with that many problems, or with files this large, is merged no further."""


@dataclass(frozen=True)
class Rule:
    """Which attempts are worth merging."""

    fewest: int
    """A run with fewer small attempts than this is left alone."""
    must_double: bool = False
    """Rewrite an attempt only into one twice its size, so that no row is rewritten often."""


RUNNING, FINISHED, ON_REQUEST = Rule(32, must_double=True), Rule(8), Rule(2)


def merge_small(workspace: Workspace, round: int, run: str | None, rule: Rule) -> Iterator[Attempt]:
    """Merge the attempts of a run, or of all, and yield each new one. It may be left at any time.

    Safe beside readers, writers and other compactions.
    """
    attempts = [each for each in read_attempts(workspace, round) if run in (None, each.run)]
    lost = superseded(attempts)
    alike = defaultdict(list)
    for each in attempts:
        if each.name not in lost and not _is_full([each]):
            alike[each.run, each.status, each.regrade, frozenset(each.files)].append(each)
    for small in alike.values():
        for sources in _groups(small, rule):
            if merged := _merge(workspace, sources):
                yield merged


def _is_full(attempts: Sequence[Attempt]) -> bool:
    problems, size = sum(len(a.problems) for a in attempts), sum(a.bytes for a in attempts)
    return problems >= _FULL_PROBLEMS or size >= _FULL_BYTES


def _groups(small: Sequence[Attempt], rule: Rule) -> Iterator[list[Attempt]]:
    if rule.must_double:
        by_size = sorted(small, key=lambda each: each.bytes)
        sums = accumulate(each.bytes for each in by_size)
        doubled = (
            each.bytes for each, total in zip(by_size, sums, strict=True) if total >= 2 * each.bytes
        )
        largest = max(doubled, default=0)
        small = [each for each in small if each.bytes <= largest]
    if len(small) < rule.fewest:
        return
    group: list[Attempt] = []
    for attempt in small:
        group.append(attempt)
        if _is_full(group):
            yield group
            group = []
    if len(group) > 1:
        yield group


def _merge(workspace: Workspace, sources: Sequence[Attempt]) -> Attempt | None:
    """None if another command has replaced a source meanwhile."""
    round, regrade = sources[0].round, sources[0].regrade
    try:
        draft = Draft(_joined(_read(workspace, sources)))
    except StorageError:
        if all(workspace.exists(record_path(round, each.name)) for each in sources):
            raise
        return None
    origin = name_before(min(each.origin for each in sources))
    merged = commit_draft(workspace, round, draft, regrade=regrade, origin=origin)
    del draft
    copied = Copied.note(workspace, round, sources)
    if verify_files(workspace, [(merged, table) for table in merged.files]):
        copied.delete(workspace, replaced=[each.name for each in sources])
    return merged


def _read(workspace: Workspace, sources: Sequence[Attempt]) -> Iterator[Tables]:
    with ThreadPoolExecutor(1 if workspace.is_local else REQUESTS_AT_ONCE) as pool:
        for some in chunked(sources, 4 * REQUESTS_AT_ONCE):
            for parts in pool.map(lambda each: read_parts(workspace, each), some):
                yield from parts


def _joined(parts: Iterable[Tables]) -> Iterator[Tables]:
    waiting, problems, size = list[Tables](), 0, 0
    for part in parts:
        waiting.append(part)
        problems += len(part["outcomes"])
        size += sum(rows.get_total_buffer_size() for rows in part.values())
        if problems >= PART_PROBLEMS or size >= _PART_BYTES:
            yield concatenate(waiting)
            waiting, problems, size = [], 0, 0
    if waiting:
        yield concatenate(waiting)
