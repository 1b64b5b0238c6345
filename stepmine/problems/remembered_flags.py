"""The flags that each file was last imported with, so that an import with none keeps its reading.

Each record in `import_flags/` has some flags and their files. A file's newest record counts.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from stepmine.problems.read_options import Flags, ReadOptions
from stepmine.problems.sources import Source
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import Location
from stepmine.store.workspace import Workspace, unique_name

_FOLDER = "import_flags"


def recall(workspace: Location) -> dict[str, Flags]:
    """By the name of the source. Empty if there is no workspace yet."""
    try:
        store = Workspace.open(workspace)
    except UsageError:
        return {}
    paths = list(store.sizes(_FOLDER))
    found: dict[str, Flags] = {}
    for record in store.read_json(paths).values():
        flags = {key: tuple(v) if isinstance(v, list) else v for key, v in record["flags"].items()}
        found |= dict.fromkeys(record["sources"], flags)
    return found


def remember(store: Workspace, sources: Collection[str], flags: Flags) -> None:
    number = len(store.sizes(_FOLDER)) + 1
    record = {"flags": flags, "sources": sorted(sources)}
    store.write_json(f"{_FOLDER}/{number:08d}-{unique_name()}.json", record)


def options_for(source: Source, asked: ReadOptions, earlier: Mapping[str, Flags]) -> ReadOptions:
    """The flags that are given now, or else all those that this file was last given."""
    if asked.flags:
        return asked
    flags = earlier.get(source.name)
    if not flags and source.suffix.startswith("xls"):  # It may have been imported with --sheet.
        sheets = [each for name, each in earlier.items() if name.startswith(f"{source.name}#")]
        flags = sheets[0] if len(sheets) == 1 else None
    return replace(asked, **flags, are_recalled=True) if flags else asked
