"""A run's tools: first as settings that travel to each worker, then as live objects there."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from stepmine.formats import Format
from stepmine.models import Calibration, open_policy, open_reward
from stepmine.models.prober import ProbedLayers, Prober
from stepmine.plugins import Plugin
from stepmine.retrieval.index import Index, open_index
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import RetrievalSpec, SandboxSpec, SearchSpec
from stepmine.schemas.model_specs import ModelSpec, PolicySpec, RewardSpec
from stepmine.schemas.protocols import Replicated, RewardModel, Sandbox, Task
from stepmine.search.expander import Expander
from stepmine.search.generator import SOLVE, Generator
from stepmine.search.tree import Tree
from stepmine.store.stored_trees import StoredRun
from stepmine.store.workspace import Workspace


@dataclass(frozen=True)
class GeneratorSetup:
    spec: PolicySpec
    prompts: Mapping[str, str]
    unframed: Mapping[str, str] | None = None
    """The prompts as they were before a chat template was put around them."""
    given_prefixes: bool = False
    """Whether it must go on from steps that it did not write, be they part of a turn."""

    @property
    def solves(self) -> bool:
        """Whether it writes steps. A critic does not."""
        return SOLVE in self.prompts


@dataclass(frozen=True)
class RewardSetup:
    spec: RewardSpec
    calibration: Calibration


@dataclass(frozen=True)
class RetrievalSetup:
    spec: RetrievalSpec
    """With the prober's folder and threshold filled in."""
    index: str
    for_training: bool
    layers: ProbedLayers | None
    """Set if the run reads the policy's hidden states."""


@dataclass(frozen=True)
class Toolset:
    """Only what is listed here is opened."""

    format: Plugin[Format]
    task: Plugin[Task]
    generators: Mapping[str, GeneratorSetup]
    """The models that write, by their section of the job, the run's main one first."""
    sandbox: SandboxSpec | None = None
    reward: RewardSetup | None = None
    retrieval: RetrievalSetup | None = None
    source_run: tuple[int, str] | None = None
    """The round and the name of a run whose stored trees are read."""
    earlier_notes: tuple[int, str] | None = None
    """Likewise for the run itself, if it does some problems again."""

    @property
    def models(self) -> list[ModelSpec]:
        return [each.spec for each in (*self.generators.values(), self.reward) if each]


@dataclass(frozen=True)
class Retriever:
    setup: RetrievalSetup
    index: Index
    prober: Prober | None


@dataclass
class Tools:
    format: Format
    task: Task
    generators: dict[str, Generator] = field(default_factory=dict)
    sandbox: Sandbox | None = None
    reward_model: RewardModel | None = None
    retriever: Retriever | None = None
    source_run: StoredRun | None = None
    earlier_notes: StoredRun | None = None

    def expander(self, tree: Tree, spec: SearchSpec, seed: int) -> Expander:
        return Expander(
            tree,
            spec,
            seed,
            format=self.format,
            generator=self.generators["policy"],
            find_answer=self.task.answer,
            sandbox=self.sandbox,
            reward_model=self.reward_model,
        )

    def exclude(self, endpoint: str) -> bool:
        """Send an endpoint no more requests. False if no other could take them."""
        policies: list[object] = [each.policy for each in self.generators.values()]
        return sum(each.exclude(endpoint) for each in policies if isinstance(each, Replicated)) > 0


@asynccontextmanager
async def open_tools(toolset: Toolset, workspace: Workspace) -> AsyncIterator[Tools]:
    """The cheap ones come first, so that they fail before a model has loaded."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        tools = Tools(toolset.format.create(), toolset.task.create())
        await enter(tools.task.open())
        layers: tuple[int, ...] = ()
        if setup := toolset.retrieval:
            opening = open_index(workspace, setup.index, for_training=setup.for_training)
            index = await asyncio.to_thread(stack.enter_context, opening)
            prober = Prober.load(str(setup.spec.prober)) if setup.spec.mode == "probe" else None
            tools.retriever = Retriever(setup, index, prober)
            layers = setup.layers.layers if setup.layers else ()
        if toolset.source_run:
            tools.source_run = await asyncio.to_thread(StoredRun, workspace, *toolset.source_run)
        if own := toolset.earlier_notes:
            tools.earlier_notes = await asyncio.to_thread(StoredRun, workspace, *own)
        if toolset.sandbox:
            tools.sandbox = await enter(open_sandbox(toolset.sandbox))
        if reward := toolset.reward:
            tools.reward_model = await enter(open_reward(reward.spec, reward.calibration))
        for section, each in sorted(toolset.generators.items()):
            policy = await enter(open_policy(each.spec, layers if section == "policy" else ()))
            tools.generators[section] = Generator(policy, each.spec, each.prompts, tools.format)
        yield tools
