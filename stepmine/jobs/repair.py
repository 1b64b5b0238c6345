"""Recovering from damaged files."""

from dataclasses import dataclass

from stepmine.concurrency import wait_for
from stepmine.runs.adopt import rebuild
from stepmine.runs.repair_imports import repair_imports
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.attempts import Attempt, read_records, superseded
from stepmine.store.leases import Lease
from stepmine.store.moves import finish_moves
from stepmine.store.recovery import restore_records
from stepmine.store.remains import finished_problems, read_remains
from stepmine.store.sweep import retire, sweep
from stepmine.store.workspace import TRASH, Workspace


@dataclass(frozen=True)
class RepairReport:
    checked: int
    """How many files were read."""
    damaged: tuple[str, ...]
    rebuilt: int
    """Problems whose rows were made again from their stored trees."""
    dropped: int
    """Problems whose trees are lost. The next `generate` searches them again."""
    needs_import: bool
    """Whether imported rows were lost. Their trees are kept, and count once they are back."""
    estimated: int = 0
    """Rebuilt problems whose `prompt_tokens` were lost, and are now a share of their commit's."""
    waiting: tuple[str, ...] = ()
    """Why some whole trees cannot be rebuilt yet, and the remedy. They stay where they are."""
    trashed: tuple[str, ...] = ()
    """What this call moved to the workspace's `trash/`."""


def repair(*, workspace: Location = DEFAULT_WORKSPACE) -> RepairReport:
    """Check every file against its checksum, adopt whole trees, and rebuild what is damaged.

    Nothing is deleted: what it takes out of the workspace goes to `trash/`.
    """
    store = Workspace.open(workspace)
    finish_moves(store)
    old_trash = store.sizes(TRASH)
    imports = repair_imports(store)
    sound, mendable, hopeless = list[Attempt](), list[Attempt](), list[Attempt]()
    with Lease(store) as lease:  # Or a compaction's work would look like lost files.
        attempts, damaged = read_records(store, None)[0], list(imports.damaged)
        lease.narrow(attempt.name for attempt in attempts)
        for attempt in attempts:
            remains = read_remains(store, attempt)
            damaged += map(attempt.path, sorted(remains.lost))
            kind = sound if not remains.lost else mendable if remains.has_trees else hopeless
            kind.append(attempt)

    lost = superseded(sound + mendable)
    needless = [a for a in mendable if len(lost.get(a.name, ())) == len(a.problems)]
    for attempt in hopeless + needless:
        retire(store, attempt)
    damaged += restore_records(store)
    rebuilt = wait_for(rebuild(store, None, [a for a in mendable if a not in needless]))
    kept = read_records(store, None)[0]
    if not rebuilt.waiting:
        for round in sorted({attempt.round for attempt in kept}):
            sweep(store, round)

    finished = finished_problems(kept)
    gone = {(a.round, a.run, problem) for a in hopeless for problem in a.problems}
    return RepairReport(
        checked=imports.checked + sum(len(attempt.files) for attempt in attempts),
        damaged=tuple(map(store.uri, damaged)),
        rebuilt=rebuilt.problems,
        dropped=sum(key not in finished for key in gone),
        needs_import=imports.lost_rows,
        estimated=rebuilt.estimated,
        waiting=tuple(sorted(rebuilt.waiting)),
        trashed=tuple(store.uri(path) for path in store.sizes(TRASH) if path not in old_trash),
    )
