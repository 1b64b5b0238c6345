"""Labelling stored trees anew, after a mended grader or gold. No model is needed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from stepmine.concurrency import wait_for
from stepmine.runs.adopt import adopt
from stepmine.runs.regrader import Regrader
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import SandboxBackend
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.attempts import Attempt, read_attempts, read_parts, superseded
from stepmine.store.index import write_index
from stepmine.store.integrity import sound_attempts
from stepmine.store.leases import Lease
from stepmine.store.parts import Draft, Tables
from stepmine.store.sweep import retire, sweep
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class RegradeReport:
    problems: int
    trajectories: int
    changed_verdicts: Mapping[tuple[str, str], int]
    """How many trajectories went from one verdict to another."""
    changed_verifiers: tuple[str, ...] = ()
    """Those whose files have changed since a run was made with them."""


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
    if sandbox not in (None, *(backends := get_args(SandboxBackend))):
        raise UsageError(f"The sandbox is one of {', '.join(backends)}, not {sandbox!r}.")
    store = Workspace.open(workspace)
    adopt(store, round)
    rounds = sorted({attempt.round for attempt in read_attempts(store, round)})
    if not rounds:
        which = "The workspace" if round is None else f"Round {round}"
        raise UsageError(f"{which} has no trees to regrade. Make some with `stepmine generate`.")
    for each in rounds:
        sweep(store, each)
    with Lease(store) as lease:
        done = (attempt for attempt in sound_attempts(store, round) if attempt.status == "done")
        attempts = [attempt for attempt in done if "trajectories" in attempt.files]
        lease.narrow(attempt.name for attempt in attempts)
        report = wait_for(_regrade(store, attempts, sandbox))
    for each in rounds:
        write_index(store, each)
    return report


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
            draft, has_changed = Draft(), False
            for old in read_parts(store, attempt, without):
                new = await regrader.relabel(attempt.round, old, "choices" in old)
                draft.add(new)
                has_changed |= _differ(old, new)
                before = _verdicts(old)
                for leaf, verdict in _verdicts(new).items():
                    if before.get(leaf, verdict) != verdict:
                        changes[before[leaf], verdict] += 1
            if has_changed:
                regrader.commit(attempt.round, draft, attempt.regrade)
                is_rewritten = not without
                retire(store, attempt, is_rewritten)
            problems += len(draft.problems)
            trajectories += draft.totals["trajectories"]
    return RegradeReport(
        problems, trajectories, dict(changes), tuple(sorted(regrader.changed_verifiers))
    )


def _differ(old: Tables, new: Tables) -> bool:
    old, new = ({name: rows for name, rows in each.items() if rows} for each in (old, new))
    return new.keys() != old.keys() or any(not new[name].equals(old[name]) for name in old)


def _verdicts(tables: Tables) -> dict[tuple[str, int, int], str]:
    rows = tables["trajectories"].select(["problem_id", "tree", "leaf_id", "verdict"]).to_pylist()
    return {(row["problem_id"], row["tree"], row["leaf_id"]): row["verdict"] for row in rows}
