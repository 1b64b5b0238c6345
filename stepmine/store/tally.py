"""How far a run has come, from its commit records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.store.attempts import read_parts
from stepmine.store.index import Entry
from stepmine.store.totals import DROPPED, totals
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class Tally:
    done: int = 0
    failed: int = 0
    solved: int = 0
    trajectories: int = 0
    uncorroborated: int = 0
    pairs: int = 0
    prompt_tokens: int = 0
    generated_tokens: int = 0
    unusable: int = 0
    """Those of the failed problems on which nothing usable was written."""
    steps: int = 0
    """Sampled for the problems that are done."""
    dropped_steps: int = 0
    drop_cause: str | None = None
    """The commonest: a step's status, or the type of its exception."""


def tally(workspace: Workspace, entries: Sequence[Entry]) -> Tally:
    """Count each problem once, as the views do."""
    counts: Counter[str] = Counter()
    for entry in entries:
        counts[entry.status] += entry.count
        if entry.lost:
            for part in read_parts(workspace, entry, entry.lost):
                counts.update(totals(part))
        else:
            counts.update(entry.totals)
    drops = {key: counts.pop(key) for key in sorted(counts) if key.startswith(DROPPED)}
    cause = max(drops, key=drops.__getitem__).removeprefix(DROPPED) if drops else None
    return Tally(**counts, dropped_steps=sum(drops.values()), drop_cause=cause)
