"""Finding the run that a user names."""

from collections.abc import Collection

from stepmine.schemas.errors import UsageError
from stepmine.store.attempts import read_records
from stepmine.store.workspace import Workspace

RunKey = tuple[int, str]
"""A round, and the name of a run in it."""


def stored_runs(workspace: Workspace) -> set[RunKey]:
    """Every run with a manifest or a commit. A damaged file is no error."""
    paths = (path.removesuffix(".json").split("/") for path in workspace.sizes("manifests"))
    described = {
        (int(parts[1].removeprefix("round=")), parts[2])
        for parts in paths
        if len(parts) == 3 and parts[1].removeprefix("round=").isdecimal()
    }
    return described | {(each.round, each.run) for each in read_records(workspace, None)[0]}


def is_named(key: RunKey, name: str) -> bool:
    """`name` is RUN; or ROUND/RUN, which tells apart the runs of one name in several rounds."""
    return name in (key[1], f"{key[0]}/{key[1]}")


def find_run(name: str, known: Collection[RunKey], among: str = "The workspace") -> RunKey:
    found = [key for key in sorted(known) if is_named(key, name)]
    if len(found) > 1:
        names = " or ".join(spelt(key, known) for key in found)
        raise UsageError(f"Several rounds have a run {name}. Write {names}.")
    if not found:
        names = ", ".join(spelt(key, known) for key in sorted(known)) or "none"
        raise UsageError(f"There is no run {name}. {among} has {names}.")
    return found[0]


def spelt(key: RunKey, known: Collection[RunKey]) -> str:
    """The shortest name that `find_run` takes for a run."""
    is_shared = any(other != key and other[1] == key[1] for other in known)
    return f"{key[0]}/{key[1]}" if is_shared else key[1]
