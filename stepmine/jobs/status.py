"""How each round stands, read from the workspace alone."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache

from stepmine.curation.backlog import Scope, count_problems
from stepmine.schemas.job import RunSpec
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.index import read_entries
from stepmine.store.integrity import notice_lost_commits
from stepmine.store.launches import SATURATED, Heartbeat, Launch, front_end_load, total
from stepmine.store.manifests import IMPORT, holds_data, imported_runs, round_run
from stepmine.store.run_states import planned_sizes
from stepmine.store.tally import Tally, tally
from stepmine.store.workspace import Workspace

_FRESH_SECONDS = 60
_TOOLS = ("policy", "sandbox", "grader", "reward")


@dataclass(frozen=True)
class Activity:
    """What the live workers of a round are doing. Rates are averages since each of them started."""

    workers: int
    in_flight: int
    tokens_per_second: float
    problems_per_second: float
    eta_seconds: float | None
    waits: Mapping[str, float]
    """The share of the trees' waiting that went to each tool."""
    bottleneck: str | None
    """The tool with the largest share.

    It is `worker` if the event loops have no CPU to spare, and `front end` if a server's has none.
    """
    front_end_load: float | None = None
    """The share of a core that the busiest server's front end uses, if the servers tell."""


@dataclass(frozen=True, kw_only=True)
class RoundStatus(Tally):
    """The counts are of committed problems."""

    round: int
    run: str = ""
    kind: str = "generate"
    """Or `consensus`, for the round's problems with no gold; or `import`."""
    problems: int
    """How many the running job covers; if none is running, all that can be searched.

    For an import, those that its files had.
    """
    activity: Activity | None
    """None if nothing is running."""


def status(*, workspace: Location = DEFAULT_WORKSPACE) -> list[RoundStatus]:
    """The state of each round that has results or is running, and of each import of trees."""
    store = Workspace.open(workspace)
    notice_lost_commits(store)
    imported, sizes = imported_runs(store), planned_sizes(store)
    attempts = [
        each
        for each in read_entries(store)
        if holds_data(each.round, each.run) or (each.round, each.run) in imported
    ]
    live: dict[tuple[int, str], list[tuple[Launch, list[Heartbeat]]]] = {}
    for launch in Launch.all(store):
        beats = [b for b in launch.beats().values() if time.time() - b.time < _FRESH_SECONDS]
        if beats and (key := launch.run) and holds_data(*key) and not launch.is_dead():
            live.setdefault(key, []).append((launch, beats))

    @cache
    def searchable(answered: bool) -> int:
        return count_problems(store, RunSpec(), Scope(answered=answered))

    keys = live.keys() | {(attempt.round, attempt.run) for attempt in attempts}
    states = []
    for round, run in sorted(keys, key=lambda key: (key[0], key[1] != round_run(key[0]), key[1])):
        counts = tally(store, [a for a in attempts if (a.round, a.run) == (round, run)])
        kind = "generate" if run == round_run(round) else "consensus"
        if (round, run) in imported:
            kind, problems, activity = IMPORT, max(sizes.get((round, run), 0), counts.done), None
        elif launches := live.get((round, run)):
            problems = max(launch.problems for launch, _ in launches)
            beats = [beat for _, each in launches for beat in each]
            activity = _activity(beats, max(0, problems - counts.done))
        else:
            problems, activity = searchable(run == round_run(round)), None
            if run != round_run(round):  # Some may have been given golds since.
                problems = max(problems, counts.done + counts.failed)
        states.append(
            RoundStatus(
                round=round,
                run=run,
                kind=kind,
                problems=problems,
                activity=activity,
                **asdict(counts),
            )
        )
    return states


def _activity(beats: Sequence[Heartbeat], remaining: int) -> Activity:
    workers, load = [beat for beat in beats if beat.counts], front_end_load(beats)

    def rate(counter: str) -> float:
        return sum(b.counts.get(counter, 0) / max(b.time - b.started, 1e-3) for b in workers)

    waited = {tool: total(workers, f"{tool}_seconds") for tool in _TOOLS}
    if not waited["reward"]:
        del waited["reward"]
    bottleneck = max(waited, key=waited.__getitem__) if any(waited.values()) else None
    if bottleneck == "policy" and (load or 0) > SATURATED:
        bottleneck = "front end"
    elif bottleneck and rate("loop_seconds") > SATURATED * len(workers):
        bottleneck = "worker"
    pace = rate("done") + rate("failed")
    return Activity(
        workers=len(workers),
        in_flight=int(total(workers, "in_flight")),
        tokens_per_second=rate("generated_tokens"),
        problems_per_second=pace,
        eta_seconds=remaining / pace if pace else None,
        waits={tool: seconds / (sum(waited.values()) or 1) for tool, seconds in waited.items()},
        bottleneck=bottleneck,
        front_end_load=load,
    )
