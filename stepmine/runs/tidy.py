"""Keeping a run's files few: compaction while it goes on, and a sweep when it ends."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stepmine.schemas.errors import StorageError
from stepmine.store.compaction import FINISHED, RUNNING, merge_small
from stepmine.store.index import write_index
from stepmine.store.launches import Launch
from stepmine.store.run_states import live_runs
from stepmine.store.sweep import drop_superseded, sweep
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)

_NOT_MERGED = "The run's files could not be merged. No result is lost; try `stepmine compact`. %s"


def tidy(workspace: Workspace, round: int, run: str) -> None:
    """Sweep the round. If nothing else is at work on the run, merge its small files."""
    sweep(workspace, round)
    if (round, run) not in live_runs(workspace):
        try:
            if list(merge_small(workspace, round, run, FINISHED)):
                drop_superseded(workspace, round)  # Another call may have merged the same files.
            write_index(workspace, round)
        except StorageError as error:
            log.warning(_NOT_MERGED, error)


@contextmanager
def compacting(launch: Launch, round: int, run: str, every_seconds: float) -> Iterator[None]:
    """Merge the run's small files from time to time. Of several launches, the oldest does.

    An exception does not wait for a merge to end, which is as safe as a kill.
    """
    workspace, has_ended = launch.workspace, threading.Event()

    def is_oldest() -> bool:
        older = (each for each in Launch.all(workspace) if each.name < launch.name)
        return not any(each.run == (round, run) and not each.is_dead() for each in older)

    def work() -> None:
        try:
            while not has_ended.wait(every_seconds):
                for _ in merge_small(workspace, round, run, RUNNING) if is_oldest() else ():
                    if has_ended.is_set():
                        return
                    drop_superseded(workspace, round)  # Such as what a reader had open.
        except StorageError as error:  # Trying again could fill a disk with half-written files.
            log.warning(_NOT_MERGED, error)

    thread = threading.Thread(target=work, name="stepmine-compaction", daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
    thread.join()
