"""What a worker needs of a kind of run. The kinds themselves are in `stepmine.runs.kinds`."""

from typing import ClassVar, Protocol

from stepmine.pipelines.tools import Tools
from stepmine.schemas.records import Problem, Rows


class RunKind(Protocol):
    """What a run does with each problem. It is pickled, so it holds settings and no live object."""

    kind: ClassVar[str]
    makes_data: ClassVar[bool]
    """Whether its rows are trained on. If not, they measure a model."""

    @property
    def run(self) -> str:
        """The name under which its rows are stored."""

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        """The problem's rows, of `outcomes`, `nodes`, `trajectories` and `pairs` at least."""
