"""How each run stands, read from the workspace alone."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache

from stepmine.curation.backlog import Scope, count_problems
from stepmine.schemas.job import RunSpec
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.store.index import read_entries
from stepmine.store.integrity import notice_lost_commits
from stepmine.store.launches import SATURATED, Heartbeat, Launch, front_end_load, total
from stepmine.store.manifests import IMPORT, consensus_run, read_manifests, round_run
from stepmine.store.run_states import planned_sizes
from stepmine.store.tally import Tally, tally
from stepmine.store.workspace import Workspace

_FRESH_SECONDS = 60
_TOOLS = ("policy", "sandbox", "grader", "reward")


@dataclass(frozen=True)
class Activity:
    """What the live workers of a run are doing. Rates are averages since each of them started."""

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
    """As in the view `runs`."""
    problems: int
    """How many its latest call covered, after any limit, and any others that it has done."""
    activity: Activity | None
    """None if nothing is running."""
    left_out: int = 0
    """For a round's search, how many more of the workspace's problems it could cover."""


def status(
    *, workspace: Location = DEFAULT_WORKSPACE, every_run: bool = False
) -> list[RoundStatus]:
    """The state of each round that has results or is running, and of each import of trees.

    With `every_run`, also that of named runs, pilots, evaluations, labels and reviews.
    """
    store = Workspace.open(workspace)
    notice_lost_commits(store)
    kinds = {(each["round"], each["run"]): each["kind"] for each in read_manifests(store)}
    sizes, entries, live = planned_sizes(store), read_entries(store), _live_launches(store)

    @cache
    def searchable(answered: bool) -> int:
        return count_problems(store, RunSpec(), Scope(answered=answered))

    keys = live.keys() | {(each.round, each.run) for each in entries}
    states = []
    for key in sorted(keys, key=lambda key: (key[0], key[1] != round_run(key[0]), key[1])):
        round, run = key
        own_kinds = {round_run(round): "generate", consensus_run(round): "consensus"}
        kind = kinds.get(key) or own_kinds.get(run, "unknown")
        if not (every_run or run in own_kinds or kind == IMPORT):
            continue
        counts = tally(store, [each for each in entries if (each.round, each.run) == key])
        # The first release did not record a run's size.
        whole = searchable(kind == "generate") if kind in own_kinds.values() else 0
        problems, activity = max(sizes.get(key, whole), counts.done + counts.failed), None
        if launches := live.get(key):
            problems = max(launch.problems for launch, _ in launches)
            beats = [beat for _, each in launches for beat in each]
            activity = _activity(beats, max(0, problems - counts.done))
        states.append(
            RoundStatus(
                round=round,
                run=run,
                kind=kind,
                problems=problems,
                activity=activity,
                left_out=max(0, whole - problems),
                **asdict(counts),
            )
        )
    return states


def _live_launches(store: Workspace) -> dict[tuple[int, str], list[tuple[Launch, list[Heartbeat]]]]:
    """By round and run, each with its fresh heartbeats."""
    live = defaultdict(list)
    for launch in Launch.all(store):
        beats = [b for b in launch.beats().values() if time.time() - b.time < _FRESH_SECONDS]
        if beats and launch.run and not launch.is_dead():
            live[launch.run].append((launch, beats))
    return dict(live)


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
