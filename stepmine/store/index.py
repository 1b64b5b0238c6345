"""What a reader needs of the commit records, from one small file for each round.

A record is mostly its list of problems, which serves only to find attempts that overlap. So the
index of a round holds the rest of each record, for the runs in which none overlap. It is a cache:
a run whose records are no longer just those in the index is read from its records.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Self

from stepmine.store.attempts import (
    VOID,
    Attempt,
    Header,
    parse_record,
    read_attempts,
    record_path,
    record_sizes,
    superseded,
)
from stepmine.store.workspace import Workspace, json_crc32, unique_name

_FOLDER = "commit_index"
_FEWEST_RECORDS = 8
"""Fewer records are read as quickly as an index."""


@dataclass(frozen=True)
class Entry(Header):
    """An attempt of which some problem counts."""

    count: int
    """How many of its problems count."""
    lost: list[str]
    """The others."""

    @classmethod
    def counting(cls, attempts: Sequence[Attempt]) -> list[Self]:
        """The entries of all the attempts of some runs."""
        lost, entries = superseded(attempts), []
        for attempt in attempts:
            others = sorted(lost.get(attempt.name, ()))
            header = {field.name: getattr(attempt, field.name) for field in fields(Header)}
            entries.append(cls(**header, count=len(attempt.problems) - len(others), lost=others))
        return [entry for entry in entries if entry.count]


@dataclass(frozen=True)
class _Index:
    sizes: dict[str, int]
    """Of each record that it stands for, void ones included."""
    entries: list[Entry]


def read_entries(workspace: Workspace, round: int | None = None) -> list[Entry]:
    """The attempts that count, of one round or of all, oldest first."""
    if index := _read_index(workspace, round):
        with suppress(LookupError):
            return _brought_up_to_date(workspace, index, record_sizes(workspace, round))
    return Entry.counting(read_attempts(workspace, round))


def write_index(workspace: Workspace, round: int) -> None:
    """Replace a round's index, unless it is up to date."""
    older = workspace.sizes(f"{_FOLDER}/round={round}")
    sizes, attempts = record_sizes(workspace, round), read_attempts(workspace, round)
    lost = superseded(attempts)
    unsettled = {attempt.run for attempt in attempts if attempt.name in lost}
    settled = [attempt for attempt in attempts if attempt.run not in unsettled]
    paths = {record_path(round, attempt.name) for attempt in settled}
    others = sizes.keys() - {record_path(round, attempt.name) for attempt in attempts}
    paths |= {path for path, record in workspace.read_json([*others]).items() if record == VOID}
    if len(paths) >= _FEWEST_RECORDS and paths <= sizes.keys():
        index = _Index({path: sizes[path] for path in paths}, Entry.counting(settled))
        if len(older) == 1 and (stored := _read_index(workspace, round)) and stored == index:
            return
        contents = asdict(index)
        path = f"{_FOLDER}/round={round}/{unique_name()}.json"
        workspace.write_json(path, {"crc32": json_crc32(contents), "index": contents})
    workspace.delete(list(older))


def _read_index(workspace: Workspace, round: int | None) -> _Index | None:
    """The newest of each round, as one. A damaged one is passed over."""
    paths = workspace.sizes(_FOLDER if round is None else f"{_FOLDER}/round={round}")
    newest = {path.rpartition("/")[0]: path for path in paths}
    sizes, entries = dict[str, int](), list[Entry]()
    for file in workspace.read_json(list(newest.values())).values():
        with suppress(KeyError, TypeError):
            if file["crc32"] == json_crc32(index := file["index"]):
                entries += [Entry(**entry) for entry in index["entries"]]
                sizes |= index["sizes"]
    return _Index(sizes, entries) if sizes else None


def _brought_up_to_date(
    workspace: Workspace, index: _Index, sizes: Mapping[str, int]
) -> list[Entry]:
    """Raises LookupError if a record that it must read is gone or damaged."""
    attempts = _read(workspace, (path for path in sizes if index.sizes.get(path) != sizes[path]))
    runs: dict[tuple[int, str], dict[str, Entry]] = defaultdict(dict)
    for entry in index.entries:
        runs[entry.round, entry.run][record_path(entry.round, entry.name)] = entry
    changed = {(attempt.round, attempt.run) for attempt in attempts}
    kept, stale = list[Entry](), list[str]()
    for run, entries in runs.items():
        unchanged = [path for path in entries if sizes.get(path) == index.sizes[path]]
        if run in changed or len(unchanged) < len(entries):
            stale += unchanged
        else:
            kept += entries.values()
    fresh = Entry.counting([*attempts, *_read(workspace, stale)])
    return sorted([*kept, *fresh], key=lambda entry: record_path(entry.round, entry.name))


def _read(workspace: Workspace, wanted: Iterable[str]) -> list[Attempt]:
    records, attempts = workspace.read_json(paths := list(wanted)), []
    for path in paths:
        if attempt := parse_record(path, records[path]):
            attempts.append(attempt)
        elif records[path] != VOID:
            raise LookupError(path)
    return attempts
