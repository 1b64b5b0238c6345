"""What is decided from the GPUs at hand, which are made up here."""

import pytest
import transformers

import stepmine
from stepmine.jobs.evolve.plan import on_all_gpus, round_job
from stepmine.models import gpus
from stepmine.pipelines.processes import _environments
from stepmine.pipelines.work_order import WorkOrder
from stepmine.runs.kinds.generate import Generate
from stepmine.schemas.model_specs import PolicySpec
from stepmine.schemas.train_specs import TrainSpec
from stepmine.training import hardware, process


@pytest.fixture
def node(monkeypatch):
    def with_gpus(names, gigabytes=80):
        count = len(names.split(","))
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", names)
        monkeypatch.setattr(gpus, "_count", lambda: count)
        monkeypatch.setattr(hardware, "gpu_bytes", lambda: [gigabytes * 10**9] * count)

    return with_gpus


@pytest.fixture(scope="module")
def seven_billion(tmp_path_factory):
    transformers.LlamaConfig().save_pretrained(folder := tmp_path_factory.mktemp("7b"))
    return PolicySpec(model=str(folder))


@pytest.mark.parametrize(
    ("names", "settings", "refusal"),
    [
        ("0,1", {}, None),
        ("0", {"lora_rank": 8}, None),
        ("0", {}, "6.7 billion.*108 GB of each.*Use 2 or more such GPUs, or set lora_rank"),
        ("0,1", {"processes": 1}, "Use 2 or more"),
        ("0,1", {"processes": 4}, "only 2 GPUs"),
        ("0,1,2", {}, "multiple of the 3 processes"),
        ("0,1", {"trainer_args": {"deepspeed": "zero3.json"}}, "DeepSpeed is not supported"),
        ("0,1", {"lora_rank": 8, "trainer_args": {"fsdp": True}}, "not for LoRA"),
    ],
)
def test_a_training_that_cannot_work_is_refused(node, seven_billion, names, settings, refusal):
    node(names)
    if refusal:
        with pytest.raises(stepmine.UsageError, match=refusal):
            hardware.check_hardware(TrainSpec(**settings), seven_billion)
    else:
        assert hardware.check_hardware(TrainSpec(**settings), seven_billion) is None


def test_evolve_refuses_it_before_the_first_search(node, seven_billion, mined_copy):
    node("0")
    plan = {"backend": "torch", "policy_training": {"model": seven_billion.model}}
    with pytest.raises(stepmine.UsageError, match="Use 2 or more"):
        stepmine.evolve("round2", workspace=mined_copy, overrides={"evolve": plan})


def test_one_trainer_takes_the_first_of_the_users_gpus(node):
    node("6,7")
    assert process.call("os:getenv", "CUDA_VISIBLE_DEVICES", processes=1) == "6"


@pytest.mark.parametrize(
    ("policy", "processes", "expected"),
    [
        ({"backend": "vllm"}, 3, ["4", "5", "GPU-a"]),
        ({"backend": "vllm"}, 8, ["4", "5", "GPU-a", "7"]),
        ({"backend": "vllm", "engine_args": {"tensor_parallel_size": 2}}, 8, ["4,5", "GPU-a,7"]),
        ({"backend": "torch"}, 5, ["4", "5", "GPU-a", "7", "4"]),
        ({"backend": "torch", "device": "cuda:1"}, 2, [None, None]),
        ({"backend": "server", "url": "http://127.0.0.1:1"}, 2, [None, None]),
    ],
)
def test_each_worker_has_gpus_of_its_own(node, policy, processes, expected):
    node("4,5,GPU-a,7")
    job = stepmine.load_job({"policy": {"model": "m"} | policy, "run": {"processes": processes}})
    plan = Generate.plan(None, job)
    order = WorkOrder("", "", 1, job.run, plan.kind, plan.toolset)
    assert [each.get("CUDA_VISIBLE_DEVICES") for each in _environments(order)] == expected


def test_evolve_starts_an_engine_for_each_gpu_unless_told_otherwise(node):
    node("0,1,2,3")
    job = stepmine.load_job("round1", {"evolve.by_round": {3: {"run": {"processes": 2}}}})
    assert [on_all_gpus(round_job(job, round)).run.processes for round in (1, 2, 3)] == [1, 4, 2]


def test_an_estimate_counts_the_gpus_that_the_workers_take(node):
    node("0,1,2,3,4,5")
    engine = PolicySpec(model="m", backend="vllm", engine_args={"tensor_parallel_size": 2})
    assert [gpus.gpus_in_use([engine], processes) for processes in (1, 2, 8)] == [2, 4, 6]
    served = PolicySpec(model="m", backend="server", url=["http://a/v1", "http://b/v1"])
    assert gpus.gpus_in_use([served], 8) == 2
