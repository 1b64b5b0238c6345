"""The job file, as small picklable specs from which a worker builds its live objects."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from stepmine.schemas.label_spec import LabelSpec
from stepmine.schemas.model_specs import DiscriminatorSpec, PolicySpec, RewardSpec
from stepmine.schemas.records import Aggregation
from stepmine.schemas.review_spec import ReviewerSpec, ReviewSpec
from stepmine.schemas.spec import Count, Operational, Resumable, Seconds, Spec, listed, not_boolean
from stepmine.schemas.train_specs import RewardTrainSpec, TrainSpec


class SearchSpec(Spec):
    strategy: str = "adaptive"
    rollouts: Count = 16
    extra_rollouts: tuple[Count, ...] = ()
    trees: int = Field(default=1, ge=1, le=64)
    candidates: int = Field(default=8, ge=1, le=128)
    max_depth: int = Field(default=16, ge=1, le=256)
    exploration: float = Field(default=2.0, ge=0, allow_inf_nan=False)
    answer: Literal["model", "output"] = "model"
    unsteered_rollouts: Count = 3
    token_budget: Count = 32768
    prefetch: Resumable[bool] = True


MethodName = Literal[
    "greedy",
    "pass_at_k",
    "self_consistency",
    "best_of_n",
    "weighted_vote",
    "beam",
    "mcts",
    "mutual",
]
RUN_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}"
RunName = Annotated[str, Field(pattern=f"^{RUN_NAME}$")]


class EvaluateSpec(Spec):
    """Test-time search, which never sees a gold."""

    method: MethodName = "greedy"
    name: Operational[RunName | None] = None
    role: Literal["eval", "train"] = "eval"
    recipe: Resumable[str | None] = None
    seeds: int = Field(default=1, ge=1, le=64)
    samples: int = Field(default=16, ge=1, le=4096)
    samples_from: RunName | None = None
    aggregation: Aggregation | None = None
    candidates: int = Field(default=32, ge=1, le=128)
    beam_width: int = Field(default=4, ge=1, le=256)
    rollouts: int = Field(default=4, ge=1, le=1024)
    trajectories: int = Field(default=1, ge=1, le=1024)
    style: Literal["code", "prose"] = "code"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.samples_from and self.method not in ("best_of_n", "weighted_vote"):
            raise ValueError("samples_from is for the methods best_of_n and weighted_vote")
        return self


Quota = Annotated[int, Field(ge=0, le=128), BeforeValidator(not_boolean)]


class Quotas(Spec):
    """The most children that each action may give a node. At 0 the action is off."""

    line: Quota = 5
    rest: Quota = 1
    subquestion: Quota = 5
    reanswer: Quota = 1
    rephrase: Quota = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.line or self.rest or self.subquestion):
            raise ValueError("no action could reach an answer; allow line, rest or subquestion")
        return self


class MutualSpec(Spec):
    """The published settings of rStar's mutual reasoning."""

    rollouts: int = Field(default=32, ge=1, le=4096)
    max_depth: int = Field(default=5, ge=1, le=256)
    exploration: float = Field(default=2.0, ge=0, allow_inf_nan=False)
    actions: Quotas = Quotas()
    votes: int = Field(default=10, ge=1, le=128)
    shown: tuple[float, float] = (0.2, 0.8)
    check_all: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 <= self.shown[0] <= self.shown[1] < 1:
            raise ValueError("shown is the least and the most of a solution, such as [0.2, 0.8]")
        return self


class ProseSpec(Spec):
    """The prompts for solutions in words: each a packaged name or a file."""

    solve: str = "solve"
    decompose: str = "decompose"
    reanswer: str = "reanswer"
    rephrase: str = "rephrase"


class RetrievalSpec(Spec):
    """Passages for the prompt, from files or from earlier rounds."""

    mode: Literal["never", "always", "probe"] = "never"
    corpus: Operational[Annotated[tuple[str, ...], BeforeValidator(listed)]] = Field(
        default=(), repr=False
    )
    rounds: tuple[Count, ...] = ()
    passage_words: int = Field(default=200, ge=10, le=100_000)
    passages: int = Field(default=3, ge=1, le=64)
    limit: int = Field(default=2, ge=1, le=16)
    prober: str | None = None
    threshold: float | None = Field(default=None, ge=-1, le=1)
    layers: tuple[Count, ...] = Field(default=(), max_length=16)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mode != "never" and not (self.corpus or self.rounds):
            raise ValueError(f"the mode {self.mode} needs a corpus, or rounds to retrieve from")
        if self.mode == "probe" and not self.prober:
            raise ValueError("the mode probe needs a prober; make one with `stepmine train prober`")
        return self


ANY = "any"
"""The task whose golds only the user's verifier understands."""


class TaskSpec(Spec):
    name: str = "math"
    verifier: Resumable[str | None] = None
    threshold: float = Field(default=1.0, allow_inf_nan=False)
    min_score: float = Field(default=0.0, allow_inf_nan=False)
    max_score: float = Field(default=1.0, allow_inf_nan=False)
    timeout_seconds: Operational[Seconds] = 10

    @model_validator(mode="before")
    @classmethod
    def _verifiers_task(cls, settings: Any) -> Any:
        has_verifier = isinstance(settings, dict) and settings.get("verifier")
        return {"name": ANY} | settings if has_verifier else settings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.name == ANY) != bool(self.verifier):
            raise ValueError(f"the task {ANY} needs a verifier, and no other task takes one")
        if self.verifier and ":" not in self.verifier:
            raise ValueError("give the verifier as file.py:function or package.module:function")
        if not self.min_score < self.threshold <= self.max_score:
            raise ValueError("threshold must be above min_score, and no more than max_score")
        return self


SandboxBackend = Literal["process", "bubblewrap", "docker"]


class SandboxSpec(Spec):
    backend: Operational[SandboxBackend] = "process"
    timeout_seconds: Seconds = 10
    memory_mb: int = Field(default=1024, ge=64, le=1 << 20)
    max_output_bytes: int = Field(default=8192, ge=1, le=1 << 24)
    packages: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    workers: Operational[Count | None] = None
    image: Operational[str | None] = None
    base_image: Operational[str] = "python:3.11-slim"
    runtime: Operational[str | None] = None

    @field_validator("packages")
    @classmethod
    def _plain_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        """Sorted, so that their order is no part of a run's identity."""
        for name in names:
            if not re.fullmatch(r"\w+([.-]\w+)*", name, re.ASCII):
                raise ValueError(
                    f"{name!r} is not a library's name; list installed libraries with no version, "
                    "extras or URL, such as [pandas, networkx]"
                )
        return tuple(sorted(set(names)))


class RunSpec(Spec):
    shard_size: Operational[Count] = 256
    concurrency: Operational[Count] = 256
    commit_seconds: Operational[Seconds] = 300
    processes: Operational[Count] = 1
    problem_sets: Resumable[Annotated[tuple[str, ...], BeforeValidator(listed)]] = ()
    where: Resumable[str | None] = None
    limit: Operational[Count | None] = None
    task: Operational[int] = Field(default=0, ge=0)
    tasks: Operational[Count] = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.task >= self.tasks:
            raise ValueError(f"task counts from 0, so it must be under tasks ({self.tasks})")
        return self


class EvolveSpec(Spec):
    rounds: int = Field(default=4, ge=1, le=100)
    min_gain: float | None = Field(default=0.005, ge=-1, le=1)
    trainer: Literal["stepmine", "external"] = "stepmine"
    backend: Literal["vllm", "torch"] | None = None
    reward_from: int | None = Field(default=3, ge=2)
    reward_retries: int = Field(default=2, ge=0, le=5)
    eval_limit: Count | None = None
    policy_training: TrainSpec = TrainSpec()
    reward_training: RewardTrainSpec = RewardTrainSpec()
    by_round: dict[Count, dict[str, Any]] = Field(default={}, repr=False)


class Job(Spec):
    round: Count = 1
    seed: int = 0
    problems: str | None = None
    task: TaskSpec = TaskSpec()
    policy: PolicySpec
    reward: RewardSpec | None = None
    search: SearchSpec = SearchSpec()
    sandbox: SandboxSpec = SandboxSpec()
    run: RunSpec = RunSpec()
    evolve: EvolveSpec = EvolveSpec()
    evaluate: EvaluateSpec = EvaluateSpec()
    mutual: MutualSpec = MutualSpec()
    discriminator: DiscriminatorSpec | None = None
    prose: ProseSpec = ProseSpec()
    retrieval: RetrievalSpec = RetrievalSpec()
    label: LabelSpec = LabelSpec()
    reviewer: ReviewerSpec | None = None
    review: ReviewSpec = ReviewSpec()
