"""The problems, the starting policy and the job that every part of the experiment shares."""

import random
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import stepmine
from stepmine.jobs.evolve import Evolution
from stepmine.runs.projection import Interval
from stepmine.schemas.model_specs import RewardSpec
from stepmine.training.held_out import measure
from stepmine.training.metrics import PairAccuracy
from testbed.stories.model import warm_start
from testbed.stories.world import Story, make_stories, write_problems

HELD_OUT, TRAINING, TAUGHT = 500, 600, 30_000
WARM_EPOCHS = 2
"""After one, some seeds' models cannot yet copy a verb from the story, and never learn to."""
SEARCH = {"rollouts": 8, "candidates": 4, "max_depth": 7, "answer": "output", "prefetch": False}
_SMALL_BATCHES = {"batch_size": 16, "device_batch_size": 16, "learning_rate": 1e-3}
_ARGUMENTS = {"warmup_steps": 10, "activation_checkpointing": False}
# A fixed number of steps, so that sources of data can be compared, however much each gives.
POLICY_TRAINING = _SMALL_BATCHES | {"trainer_args": _ARGUMENTS | {"max_steps": 240}}
REWARD_TRAINING = _SMALL_BATCHES | {
    "learning_rate": 3e-4,  # At the policy's rate it often stays at chance.
    "validation": 0.15,
    "parameters": {"kinds": ["step"]},
    "trainer_args": _ARGUMENTS | {"max_steps": 720},
}


@dataclass(frozen=True)
class Setting:
    folder: Path
    start: Path
    """The warm-started policy."""
    training: list[Story]
    held_out: list[Story]

    @classmethod
    def prepare(cls, folder: Path, seed: int, warm_epochs: int = WARM_EPOCHS) -> "Setting":
        """Each seed has a folder of its own in `folder`."""
        folder /= f"seed-{seed}"
        stories = make_stories(HELD_OUT + TRAINING + TAUGHT, seed)
        held_out, training = stories[:HELD_OUT], stories[HELD_OUT : HELD_OUT + TRAINING]
        folder.mkdir(parents=True, exist_ok=True)
        rng = random.Random(seed)
        pairs = pa.Table.from_pylist([story.true_pair(rng) for story in held_out])
        pq.write_table(pairs, folder / "validation.parquet")
        return cls(folder, warm_start(folder, stories[-TAUGHT:], warm_epochs), training, held_out)

    def workspace(self, name: str, stories: list[Story], role: str = "train") -> Path:
        workspace = self.folder / name
        file = write_problems(self.folder / f"{name}-{role}.jsonl", stories)
        stepmine.import_problems(file, workspace=workspace, role=role)
        return workspace

    def job(self, model: Path | None = None, **search: object) -> dict:
        policy = {"model": str(model or self.start), "prompt": "tuned", "temperature": 1.0}
        return {
            "policy": policy | {"max_step_tokens": 24, "batch_size": 256, "cache_mb": 512},
            "search": SEARCH | search,
        }

    def evolve(self, rounds: int) -> tuple[Path, Evolution]:
        """Self-evolution's workspace and results. Rounds that are there already are kept."""
        self.workspace("evolved", self.held_out, "eval")
        workspace = self.workspace("evolved", self.training)
        plan = {
            "rounds": rounds,
            "min_gain": None,
            "reward_from": 2,
            "policy_training": POLICY_TRAINING | {"model": str(self.start)},
            "reward_training": REWARD_TRAINING,
        }
        return workspace, stepmine.evolve(self.job() | {"evolve": plan}, workspace=workspace)

    def pass_at_1(self, policy: Path) -> Interval:
        workspace = self.workspace("greedy", self.held_out, "eval")
        return stepmine.evaluate(self.job(policy), workspace=workspace).result.accuracy

    def sound_rows(self, export: Path) -> tuple[int, int]:
        """How many of an `sft` export's training rows have no wrong step, and how many it has."""
        stories = {story.question: story for story in self.training}
        rows = pq.read_table(export / "train.parquet").to_pylist()
        told = (stories[r["prompt"].splitlines()[1]].is_told_by(r["completion"]) for r in rows)
        return sum(told), len(rows)

    def true_pair_accuracy(self, ppm: Path) -> PairAccuracy:
        """On one pair for each held-out story, labelled by the truth and not by a search."""
        return measure(RewardSpec(model=str(ppm), cache_mb=512), self.folder)
