"""Writing the newest import snapshot again, from the imported files that are whole."""

from dataclasses import dataclass, replace

from stepmine.problems.candidate_buffer import tuples
from stepmine.problems.catalog import Catalog
from stepmine.problems.contamination import held_out_matcher
from stepmine.schemas.problem_tables import IMPORT_TABLES
from stepmine.store.problem_store import (
    Transaction,
    import_lock,
    newest_whole_snapshot,
    number_of,
    snapshot_path,
    table_of,
)
from stepmine.store.workspace import Workspace

_KEYS = {
    "problems": ["problem_id"],
    "held_out": ["problem_id"],
    "rejects": ["source", "row", "reason", "problem_id"],
}


@dataclass(frozen=True)
class ImportRepair:
    checked: int
    damaged: list[str]
    lost_rows: bool
    """Whether a file could not be read. Importing its source again restores its rows."""


def repair_imports(store: Workspace) -> ImportRepair:
    """Read every imported file. Those that fail go to the trash, and whole strays are adopted."""
    with import_lock(store):
        old = newest_whole_snapshot(store)
        checksums = {path: old.checksum(path) for own in old.files.values() for path in own}
        paths = sorted([*checksums, *old.unlisted])
        bad = [path for path in paths if store.whole_table(path, checksums.get(path)) is None]
        newest = max([old.next_number - 1, *map(number_of, paths)])
        records = [snapshot_path(number) for number in range(old.number + 1, newest + 1)]
        if bad or records or old.unlisted:
            nothing: dict[str, dict[str, int]] = {table: {} for table in IMPORT_TABLES}
            base = replace(old, files=nothing, crc32={}, next_number=newest + 1)
            _commit_once_each(Transaction(store, base), [p for p in paths if p not in bad])
            store.discard(records)
            # An adopted file may be from before a question was held out.
            change = Transaction(store)
            Catalog(change, held_out_matcher(store)).save()
            change.commit()
    return ImportRepair(len(paths), bad + records, bool(bad))


def _commit_once_each(change: Transaction, paths: list[str]) -> None:
    """Commit the rows of some files, which are in order of age. Of repeats, the newest counts."""
    seen: set[tuple[object, ...]] = set()
    for path in reversed(paths):
        table, rows = table_of(path), change.workspace.read_table(path)
        keys = [(table, *key) for key in tuples(rows, *_KEYS[table])]
        is_new = [key not in seen for key in keys]
        seen.update(keys)
        if all(is_new):
            change.adopt(path)
        else:
            change.add(table, rows.filter(is_new))
    change.commit()
