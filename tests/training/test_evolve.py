"""Whole evolutions of a tiny real model."""

import json
import re
import shutil
import subprocess
import sys
import time

import pytest
import yaml
from typer.testing import CliRunner

import stepmine
from stepmine.cli import app
from stepmine.jobs.evolve import stages
from stepmine.jobs.evolve.plan import round_job
from stepmine.pipelines.tools import GeneratorSetup, RewardSetup, Toolset
from stepmine.runs.models import sharing_a_gpu
from testbed.stories.world import write_problems


@pytest.fixture
def workspace(stories, tmp_path):
    workspace = tmp_path / "workspace"
    held_out = write_problems(tmp_path / "held-out.jsonl", stories[:4])
    stepmine.import_problems(held_out, workspace=workspace, role="eval")
    stepmine.import_problems(write_problems(tmp_path / "a.jsonl", stories[4:]), workspace=workspace)
    return workspace


def not_isolated(monkeypatch, *launchers):
    """Spares a search the seconds that a new process takes to import torch."""
    for name in launchers:
        own = getattr(stages, name)
        monkeypatch.setattr(stages, name, lambda *arguments, own=own, isolated: own(*arguments))


def job_for(model, **evolve):
    training = {"batch_size": 4, "learning_rate": 1e-3, "validation": 0.3, "save_steps": 2}
    return {
        "policy": {"model": str(model), "prompt": "tuned", "max_step_tokens": 24, "cache_mb": 16},
        "search": {"rollouts": 6, "candidates": 4, "max_depth": 3, "answer": "output"},
        "evolve": {
            "rounds": 2,
            "reward_from": 2,
            "policy_training": training | {"model": str(model), "epochs": 6},
            "reward_training": training,
        }
        | evolve,
    }


def query(workspace, text):
    with stepmine.connect(workspace=workspace) as connection:
        return connection.sql(text).fetchall()


@pytest.mark.usefixtures("in_process")
def test_two_rounds_killed_and_resumed_in_the_middle(crammer, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # So few pairs cannot show that the PPM beats chance.
    by_round = {2: {"reward": {"even_if_poor": True}}, 3: {"reward": None}}
    job = job_for(crammer, by_round=by_round, reward_retries=0)
    (file := tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    command = ["evolve", str(file), "-w", str(workspace)]
    with subprocess.Popen([sys.executable, "-m", "stepmine", *command]) as driver:
        while not list(
            workspace.glob("models/policy-1.unfinished/checkpoint-*/trainer_state.json")
        ):
            assert driver.poll() is None
            time.sleep(0.02)
        driver.kill()
    first_round = sorted(workspace.glob("nodes/round=1/*"))
    assert not (workspace / "models/policy-1").exists()

    # The killed command has run an evaluation and a trainer in processes of their own.
    not_isolated(monkeypatch, "run_evaluation")
    shown = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    assert re.findall(r"guided by (\S+)", shown) == ["answers", "ppm-1"]
    assert set(first_round) < set(workspace.glob("nodes/round=1/*"))
    assert query(
        workspace,
        "SELECT round, run, count(DISTINCT problem_id) > 4, count(prior) > 0 FROM nodes "
        "GROUP BY ALL ORDER BY ALL",
    ) == [
        (1, "evaluate-start", False, False),
        (1, "evaluate-tuned", False, False),
        (1, "round-1", True, False),
        (2, "evaluate-tuned", False, False),
        (2, "round-2", True, True),
    ]
    assert not query(workspace, "FROM sft JOIN problems USING (problem_id) WHERE role = 'eval'")
    record = json.loads((workspace / "models/policy-2/stepmine_model.json").read_text())
    assert record["base"]["model"] == str(crammer)
    makers = [
        run["job"]["policy"]["model"] for run in record["data"]["manifest"]["lineage"]["runs"]
    ]
    assert makers[-1] == "policy-1"

    files = sorted(workspace.rglob("*"))
    result = stepmine.evolve(job, workspace=workspace)
    assert [(each.round, each.pass_at_1.value) for each in result.rounds] == query(
        workspace, "SELECT round, accuracy FROM evaluations WHERE run LIKE '%tuned' ORDER BY 1"
    )
    assert sorted(workspace.rglob("*")) == files


@pytest.mark.usefixtures("in_process")
def test_another_team_trains_and_a_poor_ppm_is_not_used(
    crammer, workspace, tmp_path, caplog, monkeypatch
):
    not_isolated(monkeypatch, "launch", "run_evaluation")
    job = job_for(crammer, trainer="external", rounds=3, min_gain=0.01)
    with pytest.raises(stepmine.AwaitingModels) as waiting:
        stepmine.evolve(job, workspace=workspace)
    sft, ppm = (workspace / "exports/round=1" / name for name in ("sft", "ppm"))
    for needed in (sft, ppm, workspace / "models/policy-1", "evolve.by_round.2.reward.model"):
        assert str(needed) in str(waiting.value)

    untaught = {"learning_rate": 1e-30, "validation": 0}
    stepmine.train("reward", model=str(crammer), data=ppm, out=tmp_path / "rm", overrides=untaught)
    shutil.copytree(crammer, workspace / "models/policy-1")
    given = [f"evolve.by_round.2.reward.model={tmp_path / 'rm'}", "evolve.by_round.3.reward=null"]
    given.append(f"evolve.by_round.3.policy.model={crammer}")
    result = stepmine.evolve(job, workspace=workspace, overrides=given)
    assert [each.guided_by for each in result.rounds] == [None, None]
    assert "round 2 stays terminal-guided" in caplog.text
    assert "pass@1 by +0.0 points, under evolve.min_gain" in result.stopped

    # `generate` keeps the same guard, by what the checkpoint records.
    plain = job | {"round": 7, "reward": {"model": str(tmp_path / "rm")}, "run": {"limit": 1}}
    stepmine.generate(plain, workspace=workspace)
    assert "round 7 stays terminal-guided" in caplog.text
    assert query(workspace, "SELECT count(prior) FROM nodes") == [(0,)]


def test_later_rounds_take_the_models_of_the_round_before():
    changes = {"evolve.by_round.4": {"search": {"trees": 2}, "reward.engine_args.seed": 1}}
    job = stepmine.load_job("round1", changes)
    jobs = [round_job(job, round) for round in (1, 2, 3, 4)]
    assert [(j.policy.backend, j.policy.prompt) for j in jobs[:2]] == [
        ("server", "bootstrap"),
        ("vllm", "tuned"),
    ]
    assert [j.policy.model for j in jobs[1:]] == ["policy-1", "policy-2", "policy-3"]
    assert [j.reward and j.reward.model for j in jobs] == [None, None, "ppm-2", "ppm-3"]
    assert (jobs[3].search.trees, jobs[3].search.rollouts) == (2, job.search.rollouts)
    models = {"policy": GeneratorSetup(jobs[3].policy, {})}
    toolset = sharing_a_gpu(Toolset(None, None, models, reward=RewardSetup(jobs[3].reward, None)))
    assert toolset.reward.spec.engine_args == {"gpu_memory_utilization": 0.35, "seed": 1}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("evolve.by_round.2.search.rolouts=1", r"(?s)by_round.2.*Did you mean search.rollouts"),
        ("evolve.by_round.2.round=5", "cannot set round"),
        ("evolve.policy_training.model=null", "base model"),
    ],
)
def test_a_fault_of_a_later_stage_is_found_before_any_search(crammer, workspace, override, message):
    with pytest.raises(stepmine.UsageError, match=message):
        stepmine.evolve(job_for(crammer), workspace=workspace, overrides=[override])
    assert not (workspace / "nodes").exists()


def test_a_missing_model_says_how_to_make_it(workspace):
    overrides = {"reward.backend": "torch"}
    with pytest.raises(stepmine.UsageError, match=r"(?s)Round 3 needs a reward.*reward --round 2"):
        stepmine.generate("round3", workspace=workspace, overrides=overrides)
