"""How many problems each run has set out to do, and which runs are at work."""

import re

from stepmine.store.launches import Launch
from stepmine.store.workspace import Workspace, unique_name

_NOTE = re.compile(r"sizes/round=(\d+)/(.+)/[0-9a-f-]+\.(\d+)")


def note_size(workspace: Workspace, round: int, run: str, problems: int) -> None:
    """The number is in the file's name, so that one listing tells it for all runs."""
    if planned_sizes(workspace).get((round, run)) != problems:
        workspace.write_json(f"sizes/round={round}/{run}/{unique_name()}.{problems}", {})


def planned_sizes(workspace: Workspace) -> dict[tuple[int, str], int]:
    """By round and run, as of its latest call. Runs of the first release are not here."""
    notes = filter(None, map(_NOTE.fullmatch, workspace.sizes("sizes")))
    return {(int(note[1]), note[2]): int(note[3]) for note in notes}


def live_runs(workspace: Workspace) -> set[tuple[int, str]]:
    return {each.run for each in Launch.all(workspace) if each.run and not each.is_dead()}
