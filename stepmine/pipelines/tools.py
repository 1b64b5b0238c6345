"""The live objects of a worker. Each is opened only if the run will use it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from stepmine.grading import open_grader
from stepmine.models import open_policy, open_reward
from stepmine.models.prober import Prober
from stepmine.pipelines.order import WorkOrder
from stepmine.retrieval.index import Index, open_index
from stepmine.sandbox import open_sandbox
from stepmine.schemas.protocols import Grader, Policy, Replicated, RewardModel, Sandbox
from stepmine.store.stored_trees import StoredRun
from stepmine.store.workspace import Workspace


@dataclass
class Tools:
    grader: Grader
    sandbox: Sandbox | None = None
    policy: Policy | None = None
    reward_model: RewardModel | None = None
    discriminator: Policy | None = None
    samples: StoredRun | None = None
    """The run whose solutions are to be scored anew."""
    index: Index | None = None
    prober: Prober | None = None

    def exclude(self, endpoint: str) -> bool:
        """Send an endpoint no more requests. False if no other could take them."""
        models: list[object] = [self.policy, self.discriminator]
        return sum(m.exclude(endpoint) for m in models if isinstance(m, Replicated)) > 0


@asynccontextmanager
async def open_tools(order: WorkOrder) -> AsyncIterator[Tools]:
    """The cheap ones come first, so that they fail before a model has loaded."""
    job, source = order.job, order.job.evaluate.samples_from
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        tools = Tools(await enter(open_grader()))
        workspace = Workspace.open(order.workspace_uri)
        if order.index:
            index = open_index(workspace, order.index, for_training=order.purpose.makes_data)
            tools.index = await asyncio.to_thread(stack.enter_context, index)
        if job.retrieval.mode == "probe" and job.retrieval.prober:
            tools.prober = Prober.load(job.retrieval.prober)
        if source:
            tools.samples = await asyncio.to_thread(StoredRun, workspace, job.round, source)
        elif job.evaluate.style == "code":
            tools.sandbox = await enter(open_sandbox(job.sandbox))
        if job.reward and order.calibration:
            tools.reward_model = await enter(open_reward(job.reward, order.calibration))
        if job.discriminator:
            tools.discriminator = await enter(open_policy(job.discriminator))
        if not source:
            tools.policy = await enter(
                open_policy(job.policy, order.tap.layers if order.tap else ())
            )
        yield tools
