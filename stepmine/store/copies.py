"""Notes of the attempts that a compaction has copied. These are deleted, and not put in the trash.

A note lasts until its attempts are gone, which a reader or a kill may delay.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from stepmine.store.attempts import Attempt, data_path, record_path, record_sizes
from stepmine.store.leases import in_use
from stepmine.store.workspace import Workspace, unique_name


@dataclass(frozen=True)
class Copied:
    path: str
    round: int
    attempts: list[str]
    tables: list[str]

    @classmethod
    def note(cls, workspace: Workspace, round: int, sources: Sequence[Attempt]) -> Self:
        """Call it once their copy is committed."""
        path = f"{_folder(round)}/{unique_name()}.json"
        contents = {"attempts": [each.name for each in sources], "tables": [*sources[0].files]}
        workspace.write_json(path, contents)
        return cls(path, round, **contents)

    @classmethod
    def all(cls, workspace: Workspace, round: int) -> list[Self]:
        notes = []
        for path, contents in workspace.read_json(list(workspace.sizes(_folder(round)))).items():
            with suppress(TypeError):
                notes.append(cls(path, round, **contents))
        return notes

    def delete(self, workspace: Workspace, replaced: Collection[str]) -> None:
        """Delete those that whole attempts have `replaced`, unless a reader has them open."""
        free = {*self.attempts}.intersection(replaced)
        free -= in_use(workspace, free)
        workspace.delete([record_path(self.round, name) for name in free])
        recorded = record_sizes(workspace, self.round) if len(free) < len(self.attempts) else {}
        gone = [name for name in self.attempts if record_path(self.round, name) not in recorded]
        workspace.delete([data_path(t, self.round, name) for name in gone for t in self.tables])
        if len(gone) == len(self.attempts):
            workspace.delete([self.path])


def _folder(round: int) -> str:
    return f"compactions/round={round}"
