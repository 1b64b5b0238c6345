"""A workspace on a real S3-compatible server: SeaweedFS, on loopback."""

import json
import shutil
import subprocess
import sys

import fsspec
import pytest

import stepmine
from stepmine.store.workspace import Workspace
from testbed.object_store import serving_bucket
from testbed.rig import all_rows
from testbed.simulation.world import write_problems
from tests.support.simulated import simulated_job

pytestmark = pytest.mark.skipif(
    not shutil.which("weed"), reason="SeaweedFS's `weed` is not on PATH"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving_bucket(tmp_path_factory.mktemp("weed")) as server:
        yield server


@pytest.fixture
def bucket(server):
    return server.uri


def test_a_name_can_be_taken_only_once(bucket):
    store = Workspace.open(f"{bucket}/names", create=True)
    store.write_json("record.json", 1)
    with pytest.raises(FileExistsError):
        store.write_json("record.json", 2)
    assert store.read_json(["record.json", "missing.json"]) == {"record.json": 1}


def test_a_whole_round(bucket, mined, simulated_server, tmp_path):
    workspace = f"{bucket}/round"
    problems = write_problems(tmp_path / "puzzles.jsonl", 24, 0)
    fsspec.filesystem("s3").put_file(problems, f"{bucket}/puzzles.jsonl")
    stepmine.import_problems(f"{bucket}/*.jsonl", workspace=workspace)

    job = simulated_job(simulated_server, run={"shard_size": 8})
    assert stepmine.generate(job, workspace=workspace, overrides=["run.limit=10"]).done == 10
    assert stepmine.generate(job, workspace=workspace).this_call.done == 14
    assert all_rows(workspace) == all_rows(mined)
    assert stepmine.status(workspace=workspace) == stepmine.status(workspace=mined)
    assert stepmine.regrade(workspace=workspace).problems == 24
    assert stepmine.repair(workspace=workspace).damaged == ()
    assert not Workspace.open(workspace).sizes("launches")

    query = ["sql", "-w", workspace, "--format", "json", "SELECT count(*) AS n FROM sft"]
    answer = subprocess.check_output([sys.executable, "-m", "stepmine", *query])
    assert json.loads(answer) == [{"n": len(stepmine.sql("FROM sft", workspace=mined))}]

    stepmine.export("sft", workspace=workspace, format="trl", out=f"{bucket}/sft")
    assert fsspec.filesystem("s3").exists(f"{bucket}/sft/README.md")


def test_an_unfinished_copy_is_repaired(bucket, mined):
    fs, workspace = fsspec.filesystem("s3"), f"{bucket}/copy"
    for file in mined.rglob("*.*"):
        if (path := file.relative_to(mined)).parts[0] not in ("commits", "pairs"):
            fs.put_file(str(file), f"{workspace}/{path}")
    report = stepmine.repair(workspace=workspace)
    assert all_rows(workspace) == all_rows(mined)
    assert report.trashed
    assert all(map(fs.exists, report.trashed))


@pytest.mark.parametrize("whole_bytes", [0, 2**20], ids=["in ranges", "whole"])
def test_a_compacted_round_is_read_in_few_requests(server, mined, monkeypatch, whole_bytes):
    monkeypatch.setattr("stepmine.curation.listed_files._WHOLE_BYTES", whole_bytes)
    monkeypatch.setattr("stepmine.store.compaction.PART_PROBLEMS", 2)
    workspace = f"{server.uri}/compacted-{whole_bytes}"
    fsspec.filesystem("s3").put(str(mined), workspace, recursive=True)
    assert stepmine.compact(workspace=workspace).files_after == 5
    assert all_rows(workspace) == all_rows(mined)
    before = server.requests()
    assert len(stepmine.sql("FROM outcomes", workspace=workspace)) == 24
    assert 0 < server.requests() - before < 50
    assert not Workspace.open(workspace).sizes("readers")


def test_a_query_can_write_and_read_other_files_of_the_store(bucket, mined):
    fsspec.filesystem("s3").put(str(mined), workspace := f"{bucket}/source", recursive=True)
    query = f"COPY outcomes TO '{bucket}/out/a.parquet'; FROM '{bucket}/out/*.parquet'"
    assert len(stepmine.sql(query, workspace=workspace)) == 24


def test_a_missing_bucket_is_a_clear_error(bucket):
    with pytest.raises(stepmine.UsageError, match="no workspace at s3://nosuch/x"):
        stepmine.status(workspace="s3://nosuch/x")
