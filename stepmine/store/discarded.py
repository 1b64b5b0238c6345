"""Putting a whole run in the trash, and bringing it back.

Each discard has a folder in `trash/runs/`. It holds the files under their old paths, and a list
of them.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Self

from stepmine.schemas.errors import StorageError, UsageError
from stepmine.schemas.result_tables import RESULT_TABLES
from stepmine.store.attempts import data_path, read_records, record_path
from stepmine.store.index import write_index
from stepmine.store.manifests import manifest_path, read_manifests, round_run
from stepmine.store.moves import move_together
from stepmine.store.recovery import orphans
from stepmine.store.remains import read_remains, stand_in
from stepmine.store.run_keys import RunKey, stored_runs
from stepmine.store.run_states import live_runs
from stepmine.store.workspace import TRASH, Workspace, unique_name

_FOLDER = f"{TRASH}/runs"
_LIST = "discarded.json"


@dataclass(frozen=True)
class Discarded:
    name: str
    """That of its folder. It sorts by the time of the discard."""
    round: int
    run: str
    notes: list[str]
    """The runs of `label` and `review` that spoke of its trees, and went with it."""
    attempts: list[str]
    sizes: dict[str, int]
    """Of each file, by its old path."""

    @property
    def key(self) -> RunKey:
        return self.round, self.run

    @property
    def folder(self) -> str:
        return f"{_FOLDER}/{self.name}"

    @classmethod
    def all(cls, workspace: Workspace) -> list[Self]:
        """Oldest first."""
        files = workspace.sizes(_FOLDER)
        lists = workspace.read_json([path for path in files if path.endswith(f"/{_LIST}")])
        found = []
        for path, contents in lists.items():
            with suppress(TypeError):
                found.append(cls(**contents))
                # A discard that was killed before it moved anything leaves only this list.
                if not any(each.startswith(found[-1].folder) and each != path for each in files):
                    found.pop()
        return found


def discard(workspace: Workspace, round: int, run: str) -> Discarded:
    """Move a run to the trash, with all that would be wrong without it."""
    notes = [
        each["run"]
        for each in read_manifests(workspace)
        if (each["round"], each.get("source_run")) == (round, run)
    ]
    runs = {run, *notes}
    if busy := sorted(name for at, name in live_runs(workspace) if at == round and name in runs):
        raise UsageError(f"{busy[0]} is running. Stop it first, and then discard {run}.")
    attempts = _attempts(workspace, round, runs)
    wanted = {record_path(round, name) for name in attempts}
    wanted |= {data_path(table, round, name) for name in attempts for table in RESULT_TABLES}
    wanted |= {manifest_path(round, name) for name in runs}
    sizes = {  # Manifests list the runs, so they go first and come back last.
        path: size
        for folder in ("manifests", "commits", *RESULT_TABLES)
        for path, size in workspace.sizes(f"{folder}/round={round}").items()
        if path in wanted
    }
    folders = [f"{kind}/round={round}/{name}" for kind in ("sizes", "audits") for name in runs]
    if run == round_run(round):  # Or `evolve` would take the round for done.
        folders += [f"evolution/round={round}", f"exports/round={round}"]
    for folder in folders:
        sizes |= workspace.sizes(folder)
    # Its evaluations' stages have their names.
    stages = workspace.sizes(f"evolution/round={round}")
    sizes |= {path: size for path, size in stages.items() if path.endswith(f"/{run}.json")}
    discarded = Discarded(unique_name(), round, run, notes, attempts, sizes)
    workspace.write_json(f"{discarded.folder}/{_LIST}", asdict(discarded))
    move_together(workspace, {path: f"{discarded.folder}/{path}" for path in sizes}, attempts)
    _update_index(workspace, round)
    return discarded


def restore(workspace: Workspace, discarded: Discarded) -> None:
    """Raises, and moves nothing, if a name has been taken since or a file is gone."""
    round, folder = discarded.round, discarded.folder
    existing = stored_runs(workspace) | live_runs(workspace)
    for run in (discarded.run, *discarded.notes):
        if (round, run) in existing:
            raise UsageError(
                f"Round {round} has a new run {run}, and the two must not be mixed. "
                "Discard that one first, or leave the old one in the trash."
            )
    kept = workspace.sizes(folder)
    for path, size in discarded.sizes.items():
        if kept.get(f"{folder}/{path}") != size:
            raise StorageError(
                f"{workspace.uri(f'{folder}/{path}')} is missing or has changed, so "
                f"{discarded.run} cannot be restored whole."
            )
    targets = {f"{folder}/{path}": path for path in reversed(discarded.sizes)}
    move_together(workspace, targets, discarded.attempts, then_delete=folder)
    _update_index(workspace, round)


def _attempts(workspace: Workspace, round: int, runs: set[str]) -> list[str]:
    """With those that a killed writer never committed, which a later call would adopt."""
    names = [each.name for each in read_records(workspace, round)[0] if each.run in runs]
    for key in sorted(orphans(workspace, round)):
        results = read_remains(workspace, stand_in(workspace, *key)).results
        names += [key[1]] * any(run in runs for _, run, _ in results)
    return names


def _update_index(workspace: Workspace, round: int) -> None:
    with suppress(StorageError):  # It is a cache, and another run's record may be damaged.
        write_index(workspace, round)
