"""A job's models, made ready for workers: their folders, their prompts and their calibration."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from stepmine.formats import RSTAR, Format
from stepmine.formats.prose import BOX_IT
from stepmine.formats.templates import QUESTION, packaged_templates
from stepmine.models.calibration import read_calibration
from stepmine.pipelines.tools import GeneratorSetup, RewardSetup, Toolset
from stepmine.plugins import Plugin
from stepmine.reviewing.step_scorer import require_chances
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import EvaluateSpec, Job
from stepmine.schemas.model_specs import ModelSpec, PolicySpec, RewardSpec
from stepmine.schemas.records import Aggregation
from stepmine.search.generator import SOLVE
from stepmine.search.scoring import AGGREGATIONS
from stepmine.store.models import OWN_NAME, model_folder
from stepmine.store.workspace import Workspace
from stepmine.tasks.registry import TASKS

log = logging.getLogger(__name__)

S = TypeVar("S", bound=ModelSpec)


def generator_setup(
    workspace: Workspace, job: Job, spec: PolicySpec, format: Plugin[Format], in_words: bool = False
) -> GeneratorSetup:
    return GeneratorSetup(
        locate(workspace, spec, job.round), prompts(job, spec, format.create(), in_words)
    )


def prompts(job: Job, spec: PolicySpec, format: Format, in_words: bool) -> dict[str, str]:
    """A model's prompts, by name. With `in_words`, they are those of the job's `prose`."""
    if in_words:
        packaged = packaged_templates("prose") | {"tuned": format.tuned_prompt}
        return {key: _read_prompt(name, f"prose.{key}", packaged) for key, name in job.prose}
    if format.tools and spec.api != "chat":
        raise UsageError(f"The format {spec.format} offers tools, so it needs policy.api: chat.")
    if job.search.answer == "output" and format.conversational:
        raise UsageError(f"In {spec.format} the answer is the last box. Leave search.answer out.")
    task = TASKS.find(job.task.name).create()
    if job.search.answer == "output" and not task.answer_is_printed:
        raise UsageError(f"In {job.task.name} no output is the answer. Leave search.answer out.")
    if spec.prompt_file:
        return {SOLVE: _read_prompt(spec.prompt_file, "policy.prompt_file", packaged_templates())}
    bootstrap = format.chat_prompt if spec.is_chat else format.bootstrap_prompt
    if task.instruction is not None:
        if spec.prompt == "bootstrap" and job.policy.format == RSTAR:
            raise UsageError(
                f"The examples in {RSTAR}'s prompt are of math. For the task {job.task.name}, set "
                "policy.prompt_file, or use the format fenced, tool_calls or prose."
            )
        bootstrap = bootstrap.replace(f" {BOX_IT}", f" {task.instruction}".rstrip())
    named = {"bootstrap": bootstrap, "tuned": format.tuned_prompt, "question": QUESTION}
    return {SOLVE: named[spec.prompt]}


def _read_prompt(name: str, key: str, packaged: Mapping[str, str]) -> str:
    try:
        text = packaged.get(name) or Path(name).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise UsageError(
            f"Cannot read {key} {name}: {cause}. "
            f"Name a text file, or one of {', '.join(sorted(packaged))}."
        ) from None
    if text.count(QUESTION) != 1:
        raise UsageError(f"{key} {name} must hold {QUESTION} exactly once.")
    return text.rstrip() + "\n"


def reward_setup(workspace: Workspace, job: Job, *, guides_steps: bool) -> RewardSetup | None:
    if job.reward is None:
        return None
    spec = locate(workspace, job.reward, job.round)
    calibration = read_calibration(spec)
    if guides_steps and calibration.objective == "orm":
        raise UsageError(
            f"{spec.model} is an outcome model, which scores whole solutions and cannot guide "
            "steps. Use it to evaluate with best_of_n or weighted_vote, or name a PPM, PRM or Q "
            "model."
        )
    return RewardSetup(spec, calibration)


def reviewing_reward(workspace: Workspace, spec: RewardSpec, round: int) -> RewardSetup:
    """Raises UsageError unless the model's score is a step's chance of being right."""
    spec = locate(workspace, spec, round)
    calibration = read_calibration(spec)
    require_chances(spec, calibration)
    return RewardSetup(spec, calibration)


def guiding_reward(job: Job, beats_chance: bool) -> RewardSpec | None:
    """The job's reward model, unless it is too poor to guide a round."""
    if job.reward is None or job.reward.even_if_poor or beats_chance:
        return job.reward
    log.warning(
        "%s was not shown to beat chance on held-out examples, so round %d stays terminal-guided. "
        "To use it all the same, set reward.even_if_poor.",
        job.reward.model,
        job.round,
    )
    return None


def aggregations(spec: EvaluateSpec, reward: RewardSetup | None) -> tuple[Aggregation, ...]:
    """The ways to score a whole solution that a reward model supports, the run's own first.

    A PRM's scores are probabilities, and multiply. A Q-value already speaks for the steps before
    it. A PPM only ranks a step among its siblings, so a solution is as good as its worst step.
    """
    if reward is None:
        return ()
    if (objective := reward.calibration.objective) == "orm":
        if spec.aggregation not in (None, "last"):
            raise UsageError("An outcome model gives one score. Leave evaluate.aggregation out.")
        return ("last",)
    defaults: dict[str, Aggregation] = {"prm": "product", "ppm": "min", "q": "last"}
    own = spec.aggregation or defaults[objective]
    return (own, *(each for each in AGGREGATIONS if each != own))


def needs_folder(spec: ModelSpec) -> bool:
    """Whether it names a model of the workspace, whose files must be read."""
    if not OWN_NAME.fullmatch(spec.model) or os.path.isdir(spec.model):
        return False
    if isinstance(spec, RewardSpec) and not (spec.checkpoint or spec.scale or spec.step_token):
        return True  # For its calibration.
    return spec.backend != "server"


def locate(workspace: Workspace, spec: S, round: int) -> S:
    """The spec with a name such as `policy-1` replaced by its folder. A server keeps the name."""
    if not needs_folder(spec):
        return spec
    folder = model_folder(workspace, spec.model)
    key = "checkpoint" if spec.backend == "server" else "model"
    if not os.path.isdir(folder):
        noun = "reward model" if isinstance(spec, RewardSpec) else spec.section
        kind, _, its_round = spec.model.partition("-")
        what = {"policy": "policy", "ppm": "reward"}.get(kind, f"reward --objective {kind}")
        command = f"stepmine train {what} --round {its_round}"
        raise UsageError(
            f"Round {round} needs a {noun}, but {folder} does not exist.\n"
            f"Train it with `{command}`, or set {spec.section}.{key}."
        )
    return spec.model_copy(update={key: folder})


def sharing_a_gpu(toolset: Toolset) -> Toolset:
    """Left to themselves, two engines would each claim nine tenths of the memory."""
    if [spec.backend for spec in toolset.models] != ["vllm", "vllm"]:
        return toolset

    def sized(spec: S) -> S:
        share = {"gpu_memory_utilization": 0.55 if spec.section == "policy" else 0.35}
        return spec.model_copy(update={"engine_args": share | spec.engine_args})

    generators = {
        key: replace(each, spec=sized(each.spec)) for key, each in toolset.generators.items()
    }
    reward = toolset.reward and replace(toolset.reward, spec=sized(toolset.reward.spec))
    return replace(toolset, generators=generators, reward=reward)
