"""Listing a workspace's runs, throwing one away, and bringing it back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from stepmine.curation.catalog import open_catalog, query_errors
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.discarded import Discarded, discard, restore
from stepmine.store.locks import importing_trees
from stepmine.store.models import RECORD
from stepmine.store.moves import finish_moves
from stepmine.store.run_keys import RunKey, find_run, is_named, stored_runs
from stepmine.store.workspace import Workspace, made_at

_RUNS = """
SELECT round, run, kind, model, state, problems, done, failed, solved, generated_tokens
FROM runs LEFT JOIN (
    SELECT round, run, sum((correct_leaves > 0)::INTEGER) AS solved,
        nullif(sum(generated_tokens), 0) AS generated_tokens
    FROM outcomes GROUP BY ALL
) USING (round, run)
ORDER BY round, run <> 'round-' || round, run
"""


@dataclass(frozen=True)
class Run:
    """A row of the view `runs`, with two totals."""

    round: int
    run: str
    kind: str | None
    model: str | None
    state: str
    problems: int
    done: int
    failed: int
    solved: int | None
    """Problems with a correct trajectory. None for a run that holds no trees."""
    generated_tokens: int | None


@dataclass(frozen=True)
class DiscardedRun:
    round: int
    run: str
    copy: int
    """Its place among the discarded runs of this name, from 1 for the oldest."""
    discarded: datetime
    notes: tuple[str, ...]
    """The runs of `label` and `review` on its trees. They go and come back with it."""
    folder: str
    bytes: int
    models: tuple[str, ...] = ()
    """The workspace's models that were trained on it. They stay. Only `discard_run` sets this."""


@dataclass(frozen=True)
class RunList:
    runs: tuple[Run, ...]
    discarded: tuple[DiscardedRun, ...]


def list_runs(*, workspace: Location = DEFAULT_WORKSPACE) -> RunList:
    """Every run, and every one in the trash."""
    store = Workspace.open(workspace)
    with open_catalog(store) as connection, query_errors():
        runs = tuple(Run(*row) for row in connection.sql(_RUNS).fetchall())
    trash = Discarded.all(store)
    return RunList(runs, tuple(_described(store, each, trash) for each in trash))


def discard_run(run: str, *, workspace: Location = DEFAULT_WORKSPACE) -> DiscardedRun:
    """Move a run to the workspace's trash, all of it or none. Its name is then free again.

    If several rounds have a run of that name, write ROUND/RUN.
    """
    store = Workspace.open(workspace)
    with importing_trees(store):
        was_killed, known = finish_moves(store), stored_runs(store)
        last = max(Discarded.all(store), key=lambda each: each.name, default=None)
        if was_killed and last and last.key not in known and is_named(last.key, run):
            gone = last
        else:
            gone = discard(store, *find_run(run, known))
    return _described(store, gone, Discarded.all(store), tuple(_models_trained_on(store, gone.key)))


def restore_run(
    run: str, *, workspace: Location = DEFAULT_WORKSPACE, copy: int | None = None
) -> DiscardedRun:
    """Bring a run back from the trash: the last one of that name, or else the given `copy`."""
    store = Workspace.open(workspace)
    before = Discarded.all(store)
    finish_moves(store)
    trash = Discarded.all(store)
    left = {each.name for each in trash}
    for each in before:
        if each.name not in left and is_named(each.key, run):  # That restore had been killed.
            return _described(store, each, before)
    if source := next((each.run for each in trash if run in each.notes), None):
        raise UsageError(f"{run} went to the trash with {source}. Restore that run, to get both.")
    key = find_run(run, {each.key for each in trash}, "The trash")
    copies = _copies(trash, key)
    if copy is not None and not 1 <= copy <= len(copies):
        raise UsageError(f"The trash has no copy {copy} of {run}. `stepmine runs` lists them.")
    chosen = copies[(copy or len(copies)) - 1]
    restore(store, chosen)
    return _described(store, chosen, trash)


def _copies(trash: Sequence[Discarded], key: RunKey) -> list[Discarded]:
    return [each for each in trash if each.key == key]


def _described(
    store: Workspace, own: Discarded, trash: Sequence[Discarded], models: tuple[str, ...] = ()
) -> DiscardedRun:
    return DiscardedRun(
        own.round,
        own.run,
        sum(each.name <= own.name for each in _copies(trash, own.key)),
        datetime.fromtimestamp(made_at(own.name), UTC),
        tuple(own.notes),
        store.uri(own.folder),
        sum(own.sizes.values()),
        models,
    )


def _models_trained_on(store: Workspace, key: RunKey) -> Iterator[str]:
    paths = [path for path in store.sizes("models") if path.split("/")[2:] == [RECORD]]
    for path, record in store.read_json(paths).items():
        export = record.get("data", {}).get("manifest") or {}
        runs = export.get("lineage", {}).get("runs", ())
        if key in {(each["round"], each["run"]) for each in runs}:
            yield path.split("/")[1]
