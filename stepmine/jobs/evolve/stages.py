"""The stages of a round. Each can be run again, and then does only what is missing."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from stepmine.curation.backlog import Scope, count_problems
from stepmine.jobs.evaluate import run_evaluation
from stepmine.jobs.evolve.plan import greedy_job, on_all_gpus
from stepmine.jobs.export import EmptyExport
from stepmine.jobs.query import connect
from stepmine.jobs.train import export_examples, train
from stepmine.runs.kinds.generate import Generate
from stepmine.runs.launch import OnProgress, Progress, launch
from stepmine.runs.models import locate
from stepmine.runs.projection import Interval
from stepmine.schemas.errors import StepmineError
from stepmine.schemas.job import Job, RunSpec
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.train_specs import TrainSpec
from stepmine.store.workspace import Workspace
from stepmine.training import process
from stepmine.training.metrics import wilson

log = logging.getLogger(__name__)

OnStageProgress = Callable[[str, Progress], None]
"""Is given the stage's title, and how far its search has come."""

_COVERAGE = """
SELECT count(DISTINCT problem_id) FILTER (correct_leaves > 0), count(DISTINCT problem_id)
FROM outcomes WHERE run = 'round-' || round AND round <= $round
"""
_MOST_FAILED = 0.01


@dataclass(frozen=True)
class Stages:
    store: Workspace
    beam_options: Sequence[str]
    on_progress: OnStageProgress | None

    def generate(self, job: Job) -> dict[str, Any]:
        plan, title = Generate.plan(self.store, self._spread(job)), f"Round {job.round}"
        for _ in range(2):  # Only a retry shows a problem to be hopeless.
            result = launch(self.store, plan, self.beam_options, self._watch(title), isolated=True)
            counts, unfinished = result.totals, result.this_call.unfinished(result.totals.done)
            if not (unfinished and counts.unusable):
                break
        _check_failures(title, counts.done, counts.failed, unfinished)
        with connect(workspace=self.store.uri()) as connection:
            ((solved, problems),) = connection.sql(
                _COVERAGE, params={"round": job.round}
            ).fetchall()
        return {"tally": asdict(counts), "coverage": _share(solved, problems)}

    def evaluate(self, job: Job, round: int, run: str, limit: int | None) -> dict[str, Any]:
        """The pass@1 of a job's policy on the evaluation problems, if there are any."""
        if not count_problems(self.store, RunSpec(), Scope("eval")):
            return {"pass_at_1": None}
        title = f"Evaluating {job.policy.model}"
        greedy, watch = greedy_job(self._spread(job), round, run, limit), self._watch(title)
        found = run_evaluation(self.store, greedy, self.beam_options, watch, isolated=True)
        _check_failures(title, found.done, found.failed, found.failed)
        return {"pass_at_1": asdict(found.result.accuracy) if found.result else None}

    def export(self, spec: TrainSpec, round: int, name: str) -> dict[str, Any]:
        """Examples up to a round. `folder` is None if the recipe leaves none."""
        folder = f"exports/round={round}/{name}"
        try:
            export_examples(spec, self.store, round, self.store.uri(folder))
        except EmptyExport as error:
            return {"folder": None, "why": str(error)}
        return {"folder": folder}

    def train(self, kind: str, round: int, data: str, spec: TrainSpec) -> dict[str, Any]:
        trained = train(
            kind,
            workspace=self.store.uri(),
            round=round,
            data=self.store.uri(data),
            overrides=spec.model_dump(),
        )
        return {
            "model": os.path.basename(trained.folder),
            "base": trained.record["base"],
            "data": {"folder": data, "sha256": trained.record["data"]["sha256"]},
            "validation": trained.record["validation"],
        }

    def judge(self, spec: RewardSpec, round: int, data: str) -> dict[str, Any]:
        """Validate a reward model that another team has trained."""
        arguments = locate(self.store, spec, round + 1), Path(self.store.uri(data))
        found = process.call("stepmine.training.held_out:measure", *arguments)
        validation = asdict(found) if found else {}
        return {"model": spec.model, "data": {"folder": data}, "validation": validation}

    def _spread(self, job: Job) -> Job:
        return job if self.beam_options else on_all_gpus(job)  # Other runners size their workers.

    def _watch(self, title: str) -> OnProgress | None:
        return self.on_progress and partial(self.on_progress, title)


def _check_failures(title: str, done: int, failed: int, unfinished: int) -> None:
    message = f"{title}: {failed:,} problems failed; `outcomes.error` says why."
    if unfinished > _MOST_FAILED * (done + failed):
        raise StepmineError(f"{message} Run the same command again to retry them.")
    if failed:
        log.warning("%s Going on without them.", message)


def _share(part: int, whole: int) -> dict[str, float]:
    return asdict(Interval(part / whole, *wilson(part / whole, whole)))
