"""Labelling stored trees anew, after a mended grader or gold. No model is needed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stepmine.concurrency import wait_for
from stepmine.runs.adopt import adopt
from stepmine.runs.regrader import Regrader
from stepmine.schemas.errors import UsageError
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.attempts import (
    Attempt,
    Tables,
    read_attempts,
    read_rows,
    superseded,
)
from stepmine.store.integrity import sound_attempts
from stepmine.store.sweep import retire, sweep
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class RegradeReport:
    problems: int
    trajectories: int
    changed_verdicts: Mapping[tuple[str, str], int]
    """How many trajectories went from one verdict to another."""


def regrade(
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    round: int | None = None,
    sandbox: str | None = None,
) -> RegradeReport:
    """Recompute verdicts, Q-values, flags, pairs and accuracy against the current golds.

    The rollouts stay where they ended. Each batch of trees is replaced at once, and only if it
    changed, so this is safe to interrupt and to repeat. Correct programs are run again, to
    corroborate each other, in their run's own sandbox or in the back end `sandbox`.
    """
    if sandbox not in (None, "process", "docker"):
        raise UsageError(f"The sandbox is `process` or `docker`, not {sandbox!r}.")
    store = Workspace.open(workspace)
    adopt(store, round)
    rounds = sorted({attempt.round for attempt in read_attempts(store, round)})
    if not rounds:
        which = "The workspace" if round is None else f"Round {round}"
        raise UsageError(f"{which} has no trees to regrade. Make some with `stepmine generate`.")
    for each in rounds:
        sweep(store, each)
    done = (attempt for attempt in sound_attempts(store, round) if attempt.status == "done")
    attempts = [attempt for attempt in done if "trajectories" in attempt.files]
    return wait_for(_regrade(store, attempts, sandbox))


async def _regrade(
    store: Workspace, attempts: Sequence[Attempt], sandbox: str | None
) -> RegradeReport:
    changes: dict[tuple[str, str], int] = defaultdict(int)
    lost = superseded(attempts)  # By a run that is still going.
    problems = trajectories = 0
    async with Regrader(store, sandbox) as regrader:
        for attempt in attempts:
            without = lost.get(attempt.name, set())
            if len(without) == len(attempt.problems):
                continue
            old = {table: read_rows(store, attempt, table, without) for table in attempt.files}
            new = await regrader.relabel(attempt.round, old, "choices" in old)
            if new.keys() != old.keys() or any(not new[name].equals(old[name]) for name in old):
                regrader.commit(attempt.round, new, attempt.regrade)
                is_rewritten = not without
                retire(store, attempt, is_rewritten)
            before = _verdicts(old)
            for leaf, verdict in _verdicts(new).items():
                if before.get(leaf, verdict) != verdict:
                    changes[before[leaf], verdict] += 1
            problems += len(new["outcomes"])
            trajectories += len(new["trajectories"])
    return RegradeReport(problems, trajectories, dict(changes))


def _verdicts(tables: Tables) -> dict[tuple[str, int, int], str]:
    rows = tables["trajectories"].select(["problem_id", "tree", "leaf_id", "verdict"]).to_pylist()
    return {(row["problem_id"], row["tree"], row["leaf_id"]): row["verdict"] for row in rows}
