"""What a worker needs of a kind of run. The kinds themselves are in `stepmine.runs.kinds`."""

from typing import ClassVar, Protocol

from stepmine.pipelines.tools import Tools
from stepmine.schemas.records import Problem, Rows

SAMPLED = "sampled"
"""The key of rows like those of `nodes`, for steps that a kind sampled and does not store."""


class RunKind(Protocol):
    """What a run does with each problem. It is pickled, so it holds settings and no live object."""

    kind: ClassVar[str]
    makes_data: ClassVar[bool]
    """Whether its trees are trained on. If not, a problem on which a sound model writes nothing
    usable is a result, and no failure."""

    @property
    def run(self) -> str:
        """The name under which its rows are stored."""

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        """The problem's rows: `outcomes`, `nodes`, and `trajectories` and `pairs` or notes.

        The worker judges each endpoint by the `nodes` or the SAMPLED steps that it wrote. A kind
        with neither returns `failed_rows` if its model was of no use.
        """
