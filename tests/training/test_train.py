"""`train`, on a round of the simulated policy, with a real tokenizer and a tiny Llama."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
import transformers
import trl

import stepmine
from stepmine.formats.markers import MARKERS
from stepmine.models.calibration import read_calibration
from stepmine.schemas.model_specs import RewardSpec
from stepmine.schemas.train_specs import RewardTrainSpec, TrainSpec
from stepmine.training.examples import _solution
from stepmine.training.held_out import measure
from tests.support.simulated import simulated_job

pytestmark = pytest.mark.usefixtures("in_process")

QUICK = {
    "batch_size": 4,
    "device_batch_size": 2,
    "learning_rate": 1e-2,
    "validation": 0.2,
    "trainer_args": {"max_steps": 4},
}


def weights(folder):
    return transformers.AutoModel.from_pretrained(folder).state_dict()


def test_the_defaults_are_the_published_settings():
    def published(spec):
        return spec.epochs, spec.batch_size, spec.learning_rate, spec.max_length

    assert published(TrainSpec()) == (2, 128, 7e-6, 4096)
    assert published(RewardTrainSpec()) == (1, 512, 7e-6, 4096)


@pytest.mark.parametrize(
    ("base", "lora_rank"), [(True, None), (True, 2), (False, 2)], indirect=["base"]
)
def test_a_policy_and_then_its_ppm(mined_copy, base, lora_rank, tmp_path):
    # In float32 on a GPU too, as the rankings below must be equal to the last pair.
    settings = QUICK | {"lora_rank": lora_rank, "trainer_args": {"max_steps": 4, "bf16": False}}
    policy = stepmine.train("policy", workspace=mined_copy, model=base, overrides=settings)
    assert policy.folder == str(mined_copy / "models/policy-1")
    assert policy.record["validation"]["loss"] > 0
    assert [run["round"] for run in policy.record["data"]["manifest"]["lineage"]["runs"]] == [1]
    tokenizer = transformers.AutoTokenizer.from_pretrained(policy.folder)
    assert [len(tokenizer.encode(marker)) for marker in MARKERS] == [1] * len(MARKERS)
    assert tokenizer.decode(tokenizer.encode("".join(MARKERS)), skip_special_tokens=True) == ""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        policy.folder, output_loading_info=True
    )
    spelling = transformers.AutoTokenizer.from_pretrained(base).encode("<end_of_step>")
    for rows in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
        learnt = rows[tokenizer.encode("<end_of_step>")] - rows[spelling].mean(0)
        assert learnt.abs().max() > 1e-3
    assert not report["missing_keys"] | report["unexpected_keys"]
    layer = "layers.0.mlp.up_proj.weight"
    assert not weights(policy.folder)[layer].equal(weights(base)[layer])

    ppm = stepmine.train("reward", workspace=mined_copy, overrides=settings)
    assert ppm.record["base"]["model"] == policy.folder
    assert sorted(path.name for path in (mined_copy / "models").iterdir()) == ["policy-1", "ppm-1"]
    spec = RewardSpec(model=ppm.folder, cache_mb=16)
    assert read_calibration(spec).closing_token == tokenizer.eos_token != tokenizer.pad_token

    # The search's back end must rank the held-out pairs exactly as the trainer did.
    data = tmp_path / "pairs"
    stepmine.export("ppm", workspace=mined_copy, format="trl", out=data, validation=0.2)
    found = measure(spec, data)
    assert found.pairs == ppm.record["validation"]["pairs"] > 10
    assert found.accuracy == ppm.record["validation"]["accuracy"] != 0.5


def test_the_loss_is_on_the_completion_and_its_end(base):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    for prompt, completion in [("Add them.\n", "x = 1"), ("Now ad", "d 2")]:
        row = _solution({"prompt": prompt, "completion": completion}, tokenizer)
        given = row["input_ids"][: row["labels"].count(-100)]
        assert given == tokenizer.encode(prompt)
        assert tokenizer.decode(row["labels"][len(given) :]) == completion + tokenizer.eos_token


def test_training_resumes_from_its_last_whole_checkpoint(mined, base, tmp_path, monkeypatch):
    def run(name, **changes):
        settings = QUICK | {"save_steps": 1} | changes
        return stepmine.train(
            "policy", workspace=mined, model=base, out=tmp_path / name, overrides=settings
        )

    steps, log = [], trl.SFTTrainer.log

    def dying_log(self, *arguments):
        steps.append(self.state.global_step)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt
        log(self, *arguments)

    whole = run("whole")
    monkeypatch.setattr(trl.SFTTrainer, "log", dying_log)
    with pytest.raises(KeyboardInterrupt):
        run("cut")
    assert not (tmp_path / "cut").exists()
    (tmp_path / "cut.unfinished/checkpoint-2/trainer_state.json").write_text("")
    with pytest.raises(stepmine.UsageError, match="checkpoints made with another learning_rate"):
        run("cut", learning_rate=1)
    resumed = run("cut")
    assert steps[3:6] == [2, 3, 4]
    torch.testing.assert_close(weights(resumed.folder), weights(whole.folder))

    steps.clear()
    assert (run("cut"), steps) == (resumed, [])
    with pytest.raises(stepmine.UsageError, match="trained with another epochs"):
        run("cut", epochs=9)


def test_long_pairs_are_counted_and_named(mined, base, tmp_path, caplog):
    data = tmp_path / "pairs"
    stepmine.export("ppm", workspace=mined, format="trl", out=data, validation=0)
    arguments = {"model": base, "data": data}
    settings = QUICK | {"max_length": 600}
    record = stepmine.train("reward", out=tmp_path / "a", overrides=settings, **arguments).record
    kept, lost = record["examples"]["train"], record["too_long"]["train"]
    assert (kept + lost, lost > 0) == (len(pq.read_table(data / "train.parquet")), True)
    assert f"{lost} of {kept + lost} training examples are over 600 tokens" in caplog.text
    with pytest.raises(stepmine.UsageError, match="The longest has"):
        stepmine.train("reward", out=tmp_path / "b", overrides=["max_length=9"], **arguments)


def test_a_round_takes_no_example_from_a_later_one(mined_copy, simulated_server, base):
    job = simulated_job(simulated_server, round=2, run={"limit": 8})
    stepmine.generate(job, workspace=mined_copy)
    for round, taken in ((1, [1]), (None, [1, 2])):
        record = stepmine.train(
            "policy", workspace=mined_copy, round=round, model=base, overrides=QUICK
        ).record
        assert [run["round"] for run in record["data"]["manifest"]["lineage"]["runs"]] == taken


def test_two_processes_train_one_set_of_adapters(mined, base, tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    settings = QUICK | {"processes": 2, "lora_rank": 2}
    out = tmp_path / "ppm"
    record = stepmine.train(
        "reward", workspace=mined, model=base, out=out, overrides=settings
    ).record
    assert record == json.loads(Path(out, "stepmine_model.json").read_text())
    data = tmp_path / "pairs"
    stepmine.export("ppm", workspace=mined, format="trl", out=data, validation=0.2)
    assert measure(RewardSpec(model=str(out)), data).accuracy == record["validation"]["accuracy"]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("policy", {}, "Name the base model"),
        ("reward", {}, r"(?s)policy-1 does not exist.*stepmine train policy"),
        ("policy", {"overrides": ["lora=8"]}, r"Did you mean lora_rank\?"),
        ("policy", {"model": "/no/such/model"}, "does not exist"),
    ],
)
def test_bad_usage_is_named(mined, kind, arguments, message):
    with pytest.raises(stepmine.UsageError, match=message):
        stepmine.train(kind, workspace=mined, **arguments)


def test_a_folder_in_use_is_left_alone(mined, base, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(stepmine.UsageError, match="is in use"):
        stepmine.train("policy", workspace=mined, model=base, out=tmp_path)


@pytest.mark.parametrize(
    ("objective", "recipe"), [("prm", "step_labels"), ("orm", "outcome_labels"), ("q", "q_values")]
)
def test_each_objective_has_its_recipe_and_its_name(objective, recipe, base, mined_copy):
    settings = QUICK | {"objective": objective}
    made = stepmine.train("reward", workspace=mined_copy, model=base, overrides=settings)
    assert made.folder == str(mined_copy / f"models/{objective}-1")
    assert made.record["data"]["manifest"]["recipe"]["name"] == recipe
    assert read_calibration(RewardSpec(model=made.folder)).objective == objective


@pytest.mark.parametrize("release", ["this", "first"])
def test_a_base_model_is_known_by_its_weights(mined, base, tmp_path, release):
    def run(model):
        where = {"workspace": mined, "out": tmp_path / "out"}
        return stepmine.train("policy", model=str(model), overrides=QUICK, **where)

    first, other = (shutil.copytree(base, tmp_path / name / "final") for name in "ab")
    record = run(first).record
    shutil.copy(tmp_path / "out/model.safetensors", other)
    if release == "first":
        del record["base"]["weights"]
        (tmp_path / "out/stepmine_model.json").write_text(json.dumps(record))
    with pytest.raises(stepmine.UsageError, match="another base model"):
        run(other)
    assert run(first.parent.rename(tmp_path / "moved") / "final").record == record


@pytest.mark.parametrize("name", ["train.parquet", "validation.parquet", "manifest.json"])
def test_a_damaged_export_is_not_trained_on(mined, base, tmp_path, name):
    data = tmp_path / "data"
    stepmine.export("sft", workspace=mined, format="trl", out=data, validation=0.2)
    (data / name).write_bytes((data / name).read_bytes()[1:])
    with pytest.raises(stepmine.StepmineError, match=f"{name} is damaged"):
        stepmine.train("policy", model=base, data=data, out=tmp_path / "out", overrides=QUICK)
