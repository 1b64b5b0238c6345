"""A PPM that does not beat chance is trained again. These tests train a real tiny model."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from typer.testing import CliRunner

import stepmine
from stepmine.cli import app
from stepmine.jobs.evolve.stages import Stages
from stepmine.store.models import read_record
from testbed.stories.model import untrained
from testbed.stories.world import write_problems

pytestmark = pytest.mark.usefixtures("in_process")

PAIR = {"prompt": "How many?\n", "chosen": "add it\n", "rejected": "lose it\n"}
# The one step is a warm-up at a rate of 0, so the first try learns nothing. Two steps are enough.
IDLE = {"batch_size": 4, "learning_rate": 3e-3, "trainer_args": {"max_steps": 1, "warmup_steps": 1}}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("base"), [*PAIR.values()] * 8, width=32, layers=1)


@pytest.fixture
def workspace(stories, tmp_path):
    stepmine.import_problems(
        write_problems(tmp_path / "a.jsonl", stories), workspace=tmp_path / "w"
    )
    return tmp_path / "w"


@pytest.fixture
def guides(monkeypatch):
    """Stands in for the searches, and lists the reward model that each was given."""
    given = []

    def generate(_, job):
        given.append(job.reward and job.reward.model)
        return {"tally": {"generated_tokens": 1}, "coverage": {"value": 1, "low": 1, "high": 1}}

    monkeypatch.setattr(Stages, "generate", generate)
    return given


def job_for(base, workspace, *, rounds, held_out=8, **evolve):
    """A job whose rounds have their policies and their pairs already."""
    for round in range(1, rounds + 1):
        shutil.copytree(base, workspace / f"models/policy-{round}")
        (data := workspace / f"pairs-{round}").mkdir()
        for split, count in (("train", 4), ("validation", held_out)):
            rows = [PAIR | {"problem_id": f"{split} {index}"} for index in range(count)]
            pq.write_table(pa.Table.from_pylist(rows), data / f"{split}.parquet")
        (stages := workspace / f"evolution/round={round}").mkdir(parents=True)
        for stage in ("export-sft", "export-ppm", "train-policy"):
            (stages / f"{stage}.json").write_text(json.dumps({"folder": data.name}))
    plan = {"rounds": rounds, "reward_from": 2, "min_gain": None, "reward_training": IDLE}
    plan["policy_training"] = {"model": str(base)}
    return {"policy": {"model": str(base)}, "evolve": plan | evolve}


def ppms(workspace):
    return sorted(path.name for path in workspace.glob("models/ppm-*"))


def test_it_is_trained_more_slowly_or_from_the_last_good_one(base, workspace, guides, caplog):
    (file := workspace / "job.yaml").write_text(yaml.safe_dump(job_for(base, workspace, rounds=2)))
    shown = CliRunner().invoke(app, ["evolve", str(file), "-w", str(workspace)]).stdout
    assert [line.split(None, 3)[3] for line in shown.splitlines() if "PPM, try" in line] == [
        "50.0% from policy-1 at a rate of 0.003, to step 1",
        "100.0% from policy-1 at a rate of 0.001, to step 2",
        "50.0% from policy-2 at a rate of 0.003, to step 1",
        "100.0% from ppm-1 at a rate of 0.003, to step 1",
    ]
    assert guides == [None, "ppm-1"]
    assert ppms(workspace) == ["ppm-1", "ppm-1.try-1", "ppm-2", "ppm-2.try-1"]
    assert read_record(workspace / "models/ppm-2")["validation"]["accuracy"] == 1
    assert "ppm-2.try-1 got 50.0% of held-out pairs right" in caplog.text


@pytest.mark.parametrize("finished", [False, True], ids=["before", "after"])
def test_a_stop_at_any_try_repeats_no_training(base, workspace, guides, monkeypatch, finished):
    idle = IDLE | {"trainer_args": IDLE["trainer_args"] | {"learning_rate": 0}}
    job = job_for(base, workspace, rounds=1, reward_training=idle)
    train, trained, stopped = Stages.train, [], []

    def stopping(self, *arguments):
        rate, is_new = arguments[-1].learning_rate, not (workspace / "models/ppm-1").exists()
        if finished or rate in stopped:
            made = train(self, *arguments)
            trained.extend([rate] * is_new)
        if rate not in stopped:
            stopped.append(rate)
            raise KeyboardInterrupt
        return made

    monkeypatch.setattr(Stages, "train", stopping)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            stepmine.evolve(job, workspace=workspace)
    (result,) = stepmine.evolve(job, workspace=workspace).rounds
    assert trained == pytest.approx([3e-3, 1e-3, 1e-3 / 3])
    assert [(each.steps, each.pairs.accuracy) for each in result.tries] == [
        (1, 0.5),
        (2, 0.5),
        (4, 0.5),
    ]
    assert ppms(workspace) == ["ppm-1", "ppm-1.try-1", "ppm-1.try-2"]
    shutil.rmtree(workspace / "models/ppm-1.try-1")
    assert stepmine.evolve(job, workspace=workspace).rounds == (result,)


@pytest.mark.parametrize("reason", [{"reward_retries": 0}, {"held_out": 3}], ids=str)
def test_a_round_gives_it_up_when_no_retry_can_help(base, workspace, guides, reason):
    result = stepmine.evolve(job_for(base, workspace, rounds=2, **reason), workspace=workspace)
    assert [len(each.tries) for each in result.rounds] == [1, 1]
    assert (guides, ppms(workspace)) == ([None, None], ["ppm-1", "ppm-2"])


def test_it_does_not_start_from_a_ppm_that_saw_its_held_out_problems(base, workspace, guides):
    job = job_for(base, workspace, rounds=2)
    stepmine.evolve(job, workspace=workspace, overrides=["evolve.rounds=1"])
    # A stage of the first release lists no tries.
    stage = workspace / "evolution/round=1/train-reward.json"
    stage.write_text(json.dumps({"validation": json.loads(stage.read_text())["validation"]}))
    wider = ["evolve.reward_training.validation=0.5"]
    rounds = stepmine.evolve(job, workspace=workspace, overrides=wider).rounds
    assert [[one.start for one in each.tries] for each in rounds] == [[], ["policy-2"] * 2]
