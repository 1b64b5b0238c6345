"""One run is never taken for another."""

import json

import pytest

import stepmine
from stepmine.schemas.errors import PolicyUnavailable
from tests.support.faulty_server import job_for, serving
from tests.support.simulated import import_simulated


@pytest.fixture(scope="module")
def server():
    with serving() as server:
        yield server


def test_a_round_does_not_resume_with_other_weights(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy").mkdir()  # The served model's name is its folder.
    (weights := tmp_path / "toy/model.safetensors").write_bytes(b"first")
    workspace = import_simulated(tmp_path, 2)
    stepmine.generate(job_for(server, run={"limit": 1}), workspace=workspace)
    weights.write_bytes(b"other")
    with pytest.raises(stepmine.UsageError, match="policy's weights"):
        stepmine.generate(job_for(server), workspace=workspace)
    weights.write_bytes(b"first")
    assert stepmine.generate(job_for(server), workspace=workspace).done == 2


def test_a_round_may_move_to_other_hardware_but_not_to_another_precision(server, tmp_path):
    workspace = import_simulated(tmp_path, 1)
    stepmine.generate(job_for(server), workspace=workspace)
    moved = {"engine_args": {"tensor_parallel_size": 2}, "url": "http://127.0.0.1:1/v1"}
    assert stepmine.generate(job_for(server, policy=moved), workspace=workspace).done == 1
    for key, value in {"dtype": "float16", "engine_args": {"quantization": "fp8"}}.items():
        with pytest.raises(stepmine.UsageError, match=f"policy.{key}"):
            stepmine.generate(job_for(server, policy={key: value}), workspace=workspace)


def test_an_evaluation_is_named_by_all_but_its_operational_settings(server, tmp_path):
    workspace = import_simulated(tmp_path, 1)

    def run(**policy):
        job = job_for(server, policy=policy, evaluate={"role": "train"})
        return stepmine.evaluate(job, workspace=workspace).run

    assert run() == run(timeout_seconds=99, batch_size=3)
    assert len({run(), run(dtype="float16"), run(engine_args={"max_model_len": 999})}) == 3


def test_an_evaluation_under_its_released_name_resumes(tmp_path):
    """The name is the one that format 1's first release gave to these settings."""
    workspace, name = import_simulated(tmp_path, 2), "evaluate-greedy-fbab59"
    with serving() as server:
        job = job_for(server, evaluate={"role": "train", "name": name})
        stepmine.evaluate(job, workspace=workspace)
    job["policy"]["url"], job["evaluate"]["name"] = ["http://127.0.0.1:1/v1"], None
    path = workspace / f"manifests/round=1/{name}.json"
    manifest = json.loads(path.read_text())
    manifest["job"]["policy"]["url"] = job["policy"]["url"]
    del manifest["kind"], manifest["job"]["sandbox"]["packages"]  # That release had neither.
    path.write_text(json.dumps(manifest))
    found = stepmine.evaluate(job, workspace=workspace)
    assert (found.run, found.done, found.this_call.problems) == (name, 2, 0)

    job["sandbox"] = job.get("sandbox", {}) | {"packages": "networkx"}
    with pytest.raises(stepmine.UsageError, match=r"sandbox.packages: \[\], now \['networkx'\]"):
        stepmine.evaluate(job, overrides=[f"evaluate.name={name}"], workspace=workspace)
    job["policy"]["startup_seconds"] = 0
    with pytest.raises(PolicyUnavailable):  # A new run starts, and finds no server.
        stepmine.evaluate(job, overrides=["policy.outage_seconds=0.1"], workspace=workspace)
