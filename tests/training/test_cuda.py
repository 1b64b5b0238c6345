"""What only a GPU does: 16-bit weights and products, and NCCL. `make test-gpu` runs this."""

import asyncio

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import stepmine
from stepmine.models import open_policy
from stepmine.schemas.model_specs import PolicySpec, RewardSpec
from stepmine.schemas.records import SampleRequest
from stepmine.training.held_out import measure
from testbed.stories.model import untrained

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ROW = {
    "prompt": "How many?\n",
    "completion": "add it\n",
    "chosen": "add it\n",
    "rejected": "lose\n",
}


async def greedy(folder):
    async with open_policy(PolicySpec(model=folder, cache_mb=8)) as policy:
        (sample,) = await policy.sample(SampleRequest(ROW["prompt"], 0, 3, temperature=0))
    return sample.text


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("lora_rank", [None, 8])
def test_a_bfloat16_model_learns_a_policy_and_then_its_ppm(lora_rank, processes, tmp_path):
    if processes > torch.cuda.device_count():
        pytest.skip("needs two GPUs")
    base = untrained(tmp_path / "base", [*ROW.values()] * 8, width=64, layers=2)
    load = transformers.AutoModelForCausalLM.from_pretrained
    load(base, dtype="bfloat16", use_kernels=False).save_pretrained(base)
    for split in ("train", "validation"):
        rows = [ROW | {"problem_id": f"{split} {index}"} for index in range(8)]
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"{split}.parquet")
    settings = {"batch_size": 8, "epochs": 30, "learning_rate": 3e-3, "lora_rank": lora_rank}
    settings["processes"] = processes

    def train(kind, model):
        out = tmp_path / kind
        return stepmine.train(kind, model=str(model), data=tmp_path, out=out, overrides=settings)

    policy = train("policy", base).folder
    assert load(policy, use_kernels=False).dtype == torch.bfloat16
    assert asyncio.run(greedy(policy)) == ROW["completion"]
    ppm = train("reward", policy)
    assert ppm.record["validation"]["accuracy"] == 1
    for dtype in ("auto", "bfloat16"):
        assert (
            measure(RewardSpec(model=ppm.folder, dtype=dtype, cache_mb=8), tmp_path).accuracy == 1
        )
