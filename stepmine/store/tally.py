"""How far a run has come, from its commit records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stepmine.store.attempts import Attempt, read_rows, superseded
from stepmine.store.totals import totals
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class Tally:
    done: int = 0
    failed: int = 0
    solved: int = 0
    trajectories: int = 0
    pairs: int = 0
    prompt_tokens: int = 0
    generated_tokens: int = 0


def tally(workspace: Workspace, attempts: Sequence[Attempt]) -> Tally:
    """Count each problem once, as the views do."""
    lost = superseded(attempts)
    counts: Counter[str] = Counter()
    for attempt in attempts:
        without = lost.get(attempt.name, set())
        counts[attempt.status] += len(attempt.problems) - len(without)
        if not without:
            counts.update(attempt.totals)
        elif len(without) < len(attempt.problems):
            tables = attempt.files.keys() - {"nodes"}
            counts.update(totals({t: read_rows(workspace, attempt, t, without) for t in tables}))
    return Tally(**counts)
