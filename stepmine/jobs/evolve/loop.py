"""Round after round: generate, filter, train, evaluate."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from stepmine.formats import FORMATS
from stepmine.jobs.evolve.plan import round_job
from stepmine.jobs.evolve.retries import Record, Try, read_pairs, read_tries, train_ppm
from stepmine.jobs.evolve.stages import OnStageProgress, Stages
from stepmine.jobs.generate import prepare
from stepmine.jobs.job_file import JobSource, Overrides
from stepmine.models.hub import check_model, require_extra
from stepmine.models.templated import ChatTemplate
from stepmine.runs.models import guiding_reward, needs_folder
from stepmine.runs.projection import Interval
from stepmine.schemas.errors import StepmineError, UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.locations import DEFAULT_WORKSPACE, Location
from stepmine.schemas.model_specs import ModelSpec, PolicySpec
from stepmine.schemas.records import Chat, opening_messages
from stepmine.search.strategies import MUTUAL
from stepmine.store.models import model_folder
from stepmine.store.moves import finish_moves
from stepmine.store.workspace import Workspace
from stepmine.training.hardware import check_hardware
from stepmine.training.metrics import PairAccuracy
from stepmine.training.process import require_trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundResult:
    """Shares come with 95% intervals."""

    round: int
    guided_by: str | None
    """The reward model that steered its search."""
    generated_tokens: int
    coverage: Interval
    """The share of training problems that this round or an earlier one has solved."""
    pass_at_1: Interval | None
    """Of the policy trained after it, on the evaluation problems."""
    pairs: PairAccuracy | None
    """Of the PPM trained after it, on held-out pairs."""
    tries: tuple[Try, ...] = ()
    """Each training of that PPM. All but the last failed to beat chance."""


@dataclass(frozen=True)
class Evolution:
    start: Interval | None
    """The first policy's pass@1."""
    rounds: tuple[RoundResult, ...]
    stopped: str | None
    """Why it ended before the last round, if it did."""


class AwaitingModels(StepmineError):
    """A round's data is exported, and its models are another team's to train."""


def evolve(
    job: JobSource,
    *,
    workspace: Location = DEFAULT_WORKSPACE,
    problems: Location | None = None,
    overrides: Overrides = (),
    beam_options: Sequence[str] = (),
    on_progress: OnStageProgress | None = None,
) -> Evolution:
    """Run the job's round and those after it, up to `evolve.rounds`.

    The same call again resumes. With `evolve.trainer: external` it raises AwaitingModels, with
    instructions, whenever it needs a model that it has not been given.
    """
    spec, store = prepare(job, workspace, problems, overrides)
    _check(spec, store)
    finish_moves(store)  # A discard that was killed may not yet have taken its stages' records.
    return _Loop(spec, store, Stages(store, beam_options, on_progress)).run()


def _check(job: Job, store: Workspace) -> None:
    """Find now what would otherwise fail after days of search."""
    plan = job.evolve
    if not store.is_local:
        raise UsageError("evolve needs a workspace on a disk, since trainers read and write there.")
    if plan.rounds < job.round or job.run.tasks > 1:
        raise UsageError("evolve needs evolve.rounds of at least `round`, and run.tasks of 1.")
    if plan.reward_training.objective != "ppm":
        raise UsageError("evolve trains PPMs. Train other objectives with `stepmine train reward`.")
    for round in range(job.round, plan.rounds + 2):
        own = round_job(job, round)
        policy, prober = own.policy, own.retrieval.mode == "probe" and own.retrieval.prober
        if round > job.round and prober == job.retrieval.prober:
            raise UsageError(
                f"A prober reads one model, and round {round} has a new policy. Set "
                f"evolve.by_round.{round}.retrieval.mode, or give that round a prober of its own."
            )
        if own.search.strategy == MUTUAL:
            raise UsageError("evolve needs golds. Run search.strategy mutual with `generate`.")
        if policy.backend != "server" and plan.trainer == "stepmine":
            require_extra(policy)
    if plan.trainer == "stepmine":
        if plan.policy_training.model is None:
            raise UsageError("Set evolve.policy_training.model to the base model to fine-tune.")
        require_trainer(plan.policy_training)
        require_trainer(plan.reward_training)
        check_model(base := PolicySpec(model=plan.policy_training.model))
        check_hardware(plan.policy_training, base)
        if plan.reward_from is not None:  # A PPM is as large as the policy that it starts from.
            check_hardware(plan.reward_training, base)
        _check_template(round_job(job, job.round + 1).policy, plan.policy_training.model)


def _check_template(tuned: PolicySpec, base: str) -> None:
    """A tuned policy is trained and asked in the chat template of its base model."""
    if tuned.is_chat:
        tools = FORMATS.find(tuned.format).create().tools
        template = ChatTemplate(tuned.model_copy(update={"model": base}))
        template.render(Chat(tuple(opening_messages(tuned.system, "Hello.")), tools))


class _Loop:
    def __init__(self, job: Job, store: Workspace, stages: Stages) -> None:
        self._job = job
        self._plan = job.evolve
        self._store = store
        self._stages = stages

    def run(self) -> Evolution:
        first = round_job(self._job, self._job.round)
        start = self._evaluate(first, first.round, "start")
        results: list[RoundResult] = []
        for round in range(first.round, self._plan.rounds + 1):
            results.append(self._round(round, results[-1] if results else None))
            if round < self._plan.rounds and (reason := self._levelled_off(start, results)):
                return Evolution(start, tuple(results), reason)
        return Evolution(start, tuple(results), None)

    def _round(self, round: int, before: RoundResult | None) -> RoundResult:
        job, following = round_job(self._job, round), round_job(self._job, round + 1)
        if before:
            reward_spec = guiding_reward(job, bool(before.pairs and before.pairs.beats_chance))
            job = job.model_copy(update={"reward": reward_spec})
        guide = {"guided_by": job.reward and job.reward.model, "policy": job.policy.model}
        made = self._once(round, "generate", lambda: self._stages.generate(job) | guide)

        sft = self._export(round, "sft")
        ppm = self._export(round, "ppm") if following.reward else None
        if self._plan.trainer == "external":
            reward = self._take_over(round, following, sft, ppm)
        else:
            reward = self._train(round, sft, ppm)
        return RoundResult(
            round,
            made["guided_by"],
            made["tally"]["generated_tokens"],
            Interval(**made["coverage"]),
            self._evaluate(following, round, "tuned"),
            read_pairs(reward) if reward else None,
            read_tries(reward) if reward else (),
        )

    def _export(self, round: int, name: str) -> str | None:
        spec = self._plan.policy_training if name == "sft" else self._plan.reward_training

        def export() -> Record:
            made = self._stages.export(spec, round, name)
            if made["folder"] is None and name == "sft":
                raise StepmineError(f"Round {round} gave nothing to train on. {made['why']}")
            return made

        folder: str | None = self._once(round, f"export-{name}", export)["folder"]
        return folder

    def _train(self, round: int, sft: str | None, ppm: str | None) -> Record | None:
        """Returns the reward model's record, if there is one."""
        plan, train = self._plan, self._stages.train
        if sft:
            policy = partial(train, "policy", round, sft, plan.policy_training)
            self._once(round, "train-policy", policy)
        if not ppm:
            return None
        spec, one_try = plan.reward_training, partial(train, "reward", round, ppm)
        reward = partial(train_ppm, self._store, spec, round, plan.reward_retries, one_try)
        return self._once(round, "train-reward", reward)

    def _take_over(self, round: int, job: Job, sft: str | None, ppm: str | None) -> Record | None:
        """Like `_train`, with models that `job` names and another team has made."""
        reward = job.reward if ppm else None
        wanted = [(job.policy, sft), (reward, ppm)]
        if missing := [(s, d) for s, d in wanted if s and d and not self._is_given(s)]:
            raise AwaitingModels(self._instructions(round, missing))
        self._once(
            round, "train-policy", lambda: {"model": job.policy.model, "data": {"folder": sft}}
        )
        if not (reward and ppm):
            return None
        return self._once(round, "train-reward", lambda: self._stages.judge(reward, round, ppm))

    def _is_given(self, spec: ModelSpec) -> bool:
        config = model_folder(self._store, f"{spec.model}/config.json")
        return not needs_folder(spec) or os.path.isfile(config)

    def _instructions(self, round: int, missing: Sequence[tuple[ModelSpec, str]]) -> str:
        lines = [f"Round {round}'s data is ready for training. Each folder's README.md says how."]
        for spec, data in missing:
            key = f"evolve.by_round.{round + 1}.{spec.section}"
            lines += [
                f"  {spec.section}: train on {self._store.uri(data)}",
                f"    Put the checkpoint in {model_folder(self._store, spec.model)},",
                f"    or set {key}.model to its folder,",
                f"    or set {key} to {{backend: server, url: URL, model: NAME}}.",
            ]
        return "\n".join([*lines, "Then run the same command again."])

    def _evaluate(self, job: Job, round: int, which: str) -> Interval | None:
        stage = f"evaluate-{which}"
        found = self._once(
            round, stage, lambda: self._stages.evaluate(job, round, stage, self._plan.eval_limit)
        )
        return Interval(**found["pass_at_1"]) if found["pass_at_1"] else None

    def _levelled_off(self, start: Interval | None, results: Sequence[RoundResult]) -> str | None:
        """The gain is in held-out pass@1, or with no evaluation problems in coverage."""
        measure, shares = "pass@1", [start, *(result.pass_at_1 for result in results)]
        if shares[-1] is None or shares[-2] is None:
            measure, shares = "coverage", [None, *(result.coverage for result in results)]
        # The first policy may be a far larger model than the one that is tuned.
        if self._plan.min_gain is None or len(results) < 2 or not (shares[-1] and shares[-2]):
            return None
        if (gain := shares[-1].value - shares[-2].value) >= self._plan.min_gain:
            return None
        return (
            f"Round {results[-1].round} changed {measure} by {100 * gain:+.1f} points, under "
            f"evolve.min_gain ({100 * self._plan.min_gain:g}). Lower it to go on."
        )

    def _once(self, round: int, stage: str, work: Callable[[], Record]) -> Record:
        """A finished stage's record; or else do the stage, and record it."""
        path = f"evolution/round={round}/{stage}.json"
        if (record := self._store.read_json([path]).get(path)) is None:
            log.info("Round %d: %s", round, stage.replace("-", " "))
            record = work()
            self._store.delete([path])  # A kill may have left it empty.
            self._store.write_json(path, record)
        return dict(record)
