"""Training on two real processes: sharded, killed and resumed, and failing."""

import inspect
import json
import os
import signal
import sys
import time

import psutil
import pytest
import torch
import transformers

import stepmine
from stepmine.schemas.model_specs import RewardSpec
from stepmine.training import process, sharding
from stepmine.training.held_out import measure
from tests.training.conftest import call_here

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs two GPUs, or none")

SETTINGS = {"batch_size": 4, "device_batch_size": 1, "learning_rate": 1e-3, "validation": 0.2}
PLAIN = {"bf16": False, "activation_checkpointing": True, "adam_epsilon": 1e-4}
TRAIN = "import json, sys, stepmine; stepmine.train('policy', **json.loads(sys.argv[1]))"


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def weights(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder).state_dict()


def test_a_sharded_training_is_killed_resumes_and_agrees_with_one_process(
    mined, base, tmp_path, monkeypatch
):
    def arguments(name, processes):
        settings = {"processes": processes, "save_steps": 2}
        settings["trainer_args"] = PLAIN | {"max_steps": 12}
        where = {"workspace": str(mined), "model": base, "out": str(tmp_path / name)}
        return where | {"overrides": SETTINGS | settings}

    state = tmp_path / "two.unfinished/checkpoint-4/trainer_state.json"
    with psutil.Popen([sys.executable, "-c", TRAIN, json.dumps(arguments("two", 2))]) as driver:
        while not state.exists():
            assert driver.poll() is None
            time.sleep(0.005)
        trainers = driver.children(recursive=True)
        for each in [*trainers, driver]:
            each.send_signal(signal.SIGKILL)
    assert not (tmp_path / "two").exists()
    assert list(tmp_path.glob(f"two.unfinished/checkpoint-*/{sharding.CHECKPOINT}/__1_0.distcp"))
    for late in tmp_path.glob("two.unfinished/checkpoint-*/rng_state_1.pth"):
        late.write_bytes(b"")  # As when rank 1 is killed just after rank 0 has finished saving.

    with monkeypatch.context() as patch:
        patch.setattr(process, "call", call_here)
        one = stepmine.train("policy", **arguments("one", 1))
        with pytest.raises(stepmine.UsageError, match="made by several processes"):
            stepmine.train("policy", **arguments("two", 1))
    two = stepmine.train("policy", **arguments("two", 2))
    torch.testing.assert_close(weights(two.folder), weights(one.folder), atol=1e-5, rtol=1e-3)
    layer = "model.layers.0.mlp.up_proj.weight"
    assert (weights(two.folder)[layer] - weights(base)[layer]).abs().max() > 1e-3
    assert two.record["validation"]["loss"] == pytest.approx(one.record["validation"]["loss"], 0.02)


def test_a_sharded_ppm_in_mixed_precision_is_saved_whole_in_bfloat16(mined, base, tmp_path):
    settings = SETTINGS | {"processes": 2, "trainer_args": {"bf16": True, "max_steps": 4}}
    out, data = tmp_path / "ppm", tmp_path / "pairs"
    made = stepmine.train("reward", workspace=mined, model=base, out=out, overrides=settings)
    model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
        out, output_loading_info=True
    )
    assert model.config.architectures == ["LlamaForSequenceClassification"]
    assert (model.dtype, report["missing_keys"]) == (torch.bfloat16, set())
    assert model.score.weight.any()
    stepmine.export("ppm", workspace=mined, format="trl", out=data, validation=0.2)
    assert measure(RewardSpec(model=str(out)), data).pairs == made.record["validation"]["pairs"]


def fail_on_rank_one(kind):
    if os.environ["RANK"] == "1":
        raise kind("The second process has a reason.")
    signal.pause()  # As at a collective that its peer never reaches.


@pytest.mark.parametrize("kind", [stepmine.UsageError, ZeroDivisionError])
def test_an_error_of_any_rank_ends_the_job_with_its_message(kind, tmp_path, monkeypatch):
    (tmp_path / "ranks.py").write_text(f"import os, signal\n{inspect.getsource(fail_on_rank_one)}")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(stepmine.StepmineError, match="The second process has a reason"):
        process.call("ranks:fail_on_rank_one", kind, processes=2)
