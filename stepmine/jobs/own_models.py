"""A job's models: finding the workspace's own, and deciding whether to trust a reward model."""

import logging
import os
from typing import TypeVar

from stepmine.models.calibration import read_calibration
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job, ModelSpec, RewardSpec
from stepmine.store.models import OWN_NAME, model_folder
from stepmine.store.workspace import Workspace

log = logging.getLogger(__name__)

S = TypeVar("S", bound=ModelSpec)


def located(workspace: Workspace, job: Job) -> Job:
    """The job with `policy-N` and `ppm-N` replaced by their folders. A server keeps the name."""
    reward = job.reward and locate(workspace, job.reward, job.round)
    policy = locate(workspace, job.policy, job.round)
    return job.model_copy(update={"policy": policy, "reward": reward})


def needs_folder(spec: ModelSpec) -> bool:
    """Whether it names a model of the workspace, whose files must be read."""
    if not OWN_NAME.fullmatch(spec.model) or os.path.isdir(spec.model):
        return False
    uncalibrated = isinstance(spec, RewardSpec) and spec.checkpoint is None and spec.scale is None
    return spec.backend != "server" or uncalibrated


def locate(workspace: Workspace, spec: S, round: int) -> S:
    if not needs_folder(spec):
        return spec
    folder = model_folder(workspace, spec.model)
    key = "checkpoint" if spec.backend == "server" else "model"
    if not os.path.isdir(folder):
        noun = "reward model" if isinstance(spec, RewardSpec) else "policy"
        command = f"stepmine train {spec.section} --round {spec.model.partition('-')[2]}"
        raise UsageError(
            f"Round {round} needs a {noun}, but {folder} does not exist.\n"
            f"Train it with `{command}`, or set {spec.section}.{key}."
        )
    return spec.model_copy(update={key: folder})


def without_poor_reward(job: Job) -> Job:
    """Drop a reward model that its own checkpoint shows to be no better than chance."""
    if job.reward is None or job.reward.even_if_poor:
        return job
    if read_calibration(job.reward).beats_chance is not False:
        return job
    log.warning(
        "%s did not beat chance on held-out pairs, so round %d stays terminal-guided. "
        "To use it all the same, set reward.even_if_poor.",
        job.reward.model,
        job.round,
    )
    return job.model_copy(update={"reward": None})
